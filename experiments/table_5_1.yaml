title: "Table 5.1 and Figures 5.9 to 5.11: four generative models on CelebA"
cost: needs a GPU
grid:
  data: [celeba]
  size: [paper]
  model: [lwgan, iwgan, wgan_gp, wae]
  seed: [0, 1, 2]
  evaluation.features: [inception]
  figures: [true]
measured: [inception_score, fid, fid_unrefined, fid_real, reconstruction_error, mmd_codes, latent_rank]
published: # real against real images is published as IS 1.91 and FID 25.52
  keys: [model]
  metrics: [IS, FID, RE, MMD]
  rows:
    - [lwgan, 1.61, 43.99, 10.31, 0.0018]
    - [iwgan, 1.56, 45.60, 12.06, 0.0041]
    - [wae, 1.43, 54.35, 7.09, 0.0023]
    - [wgan_gp, 1.64, 39.93, null, null]
claims: # for the dissertation's models, and then with the refiner that all but WGAN have
  - {text: WGAN generates better than LWGAN, test: rises, metric: fid_unrefined, otherwise: fid, key: model, values: [wgan_gp, lwgan]}
  - {text: LWGAN generates better than WAE, test: rises, metric: fid_unrefined, otherwise: fid, key: model, values: [lwgan, wae]}
  - {text: LWGAN generates better than iWGAN, test: rises, metric: fid_unrefined, otherwise: fid, key: model, values: [lwgan, iwgan]}
  - {text: WGAN generates better than refined LWGAN, test: rises, metric: fid, key: model, values: [wgan_gp, lwgan]}
  - {text: Refined LWGAN generates better than refined WAE, test: rises, metric: fid, key: model, values: [lwgan, wae]}
  - {text: Refined LWGAN generates better than refined iWGAN, test: rises, metric: fid, key: model, values: [lwgan, iwgan]}
