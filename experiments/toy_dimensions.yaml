description: The rank that lwgan finds on the toy data of §5.4.1.
grid:
  model: [lwgan]
  data: [swiss_roll, s_curve, hyperplane, ring, grid]
  model.latent_dim: [5, 10]
  seed: [0, 1, 2, 3, 4]
published:
  data: {swiss_roll: 1, s_curve: 2, hyperplane: 4, ring: 1, grid: 2}
