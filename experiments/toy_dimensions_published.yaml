description: The same data under Algorithm 1 as published, with the small networks.
grid:
  model: [lwgan_published]
  data: [swiss_roll, s_curve, hyperplane, ring, grid]
  model.latent_dim: [5, 10]
  model.lambda3: [0.01, 0.1]
  seed: [0]
published:
  data: {swiss_roll: 1, s_curve: 2, hyperplane: 4, ring: 1, grid: 2}
