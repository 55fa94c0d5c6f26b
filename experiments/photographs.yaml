title: "Table 5.1's comparison on CIFAR-10, at a size for a CPU"
cost: 90 min
grid:
  data: [cifar10]
  model: [lwgan, iwgan, wgan_gp, wae]
  seed: [0, 1, 2]
  evaluation.features: [dinov2]
  evaluation.feature_size: [56]
  evaluation.feature_samples: [1500]
  figures: [true]
measured: [fd_dinov2, fd_dinov2_unrefined, fd_dinov2_real, near_copies, near_copies_held_out, reconstruction_error, latent_rank]
published:
  keys: []
  rows: [] # Table 5.1 is for CelebA
claims: # for the dissertation's models, and then with the refiner that all but WGAN have
  - {text: WGAN generates better than LWGAN, test: rises, metric: fd_dinov2_unrefined, otherwise: fd_dinov2, key: model, values: [wgan_gp, lwgan]}
  - {text: LWGAN generates better than WAE, test: rises, metric: fd_dinov2_unrefined, otherwise: fd_dinov2, key: model, values: [lwgan, wae]}
  - {text: LWGAN generates better than iWGAN, test: rises, metric: fd_dinov2_unrefined, otherwise: fd_dinov2, key: model, values: [lwgan, iwgan]}
  - {text: WGAN generates better than refined LWGAN, test: rises, metric: fd_dinov2, key: model, values: [wgan_gp, lwgan]}
  - {text: Refined LWGAN generates better than refined WAE, test: rises, metric: fd_dinov2, key: model, values: [lwgan, wae]}
  - {text: Refined LWGAN generates better than refined iWGAN, test: rises, metric: fd_dinov2, key: model, values: [lwgan, iwgan]}
