title: "Table 5.1's comparison on MNIST, at a size for a CPU"
cost: 20 min
grid:
  data: [mnist]
  model: [lwgan, iwgan, wgan_gp, wae]
  seed: [0, 1, 2, 3, 4]
  steps: [100] # a quarter of the usual, with a warm-up of 2,000
  evaluation.repeats: [1]
  evaluation.features: [classifier]
  evaluation.feature_samples: [5000]
by_model:
  wgan_gp: {steps: [1000]} # about as long: it has no autoencoder to warm up
measured: [fd_classifier, fd_classifier_real, confident_share, reconstruction_error, mmd_codes, latent_rank]
published:
  keys: []
  rows: [] # Table 5.1 is for CelebA
claims: # §5.4.3's, which it makes for CelebA and FID
  - {text: WGAN generates better than LWGAN, test: rises, metric: fd_classifier, key: model, values: [wgan_gp, lwgan], apart_from: [steps]}
  - {text: LWGAN generates better than WAE, test: rises, metric: fd_classifier, key: model, values: [lwgan, wae]}
  - {text: LWGAN generates better than iWGAN, test: rises, metric: fd_classifier, key: model, values: [lwgan, iwgan]}
