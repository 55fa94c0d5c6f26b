# @package _global_
model:
  latent_dim: 10
  mmd_bandwidth: 1.5
  lambda2: 20
  lr: 4e-3
