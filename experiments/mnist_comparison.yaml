title: "Table 5.1's comparison on MNIST, at a size for a CPU"
cost: 25 min
grid:
  data: [mnist]
  model: [lwgan, iwgan, wgan_gp, wae]
  seed: [0, 1, 2]
  steps: [1000]
  evaluation.features: [dinov2]
  evaluation.feature_size: [56]
  evaluation.feature_samples: [1000]
measured: [fd_dinov2, fd_dinov2_real, reconstruction_error, mmd_latent, latent_rank]
published:
  keys: []
  rows: [] # Table 5.1 is for CelebA
claims: # §5.4.3's, which it makes for CelebA and FID
  - {text: WGAN generates better than LWGAN, test: rises, metric: fd_dinov2, key: model, values: [wgan_gp, lwgan]}
  - {text: LWGAN generates better than WAE, test: rises, metric: fd_dinov2, key: model, values: [lwgan, wae]}
  - {text: LWGAN generates better than iWGAN, test: rises, metric: fd_dinov2, key: model, values: [lwgan, iwgan]}
