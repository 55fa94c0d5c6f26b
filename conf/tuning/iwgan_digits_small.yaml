# @package _global_
model:
  latent_dim: 10
  mmd_bandwidth: 2.2
  lambda2: 50
