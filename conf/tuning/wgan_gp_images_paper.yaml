# @package _global_
# WGAN-GP's usual settings. They have not been tried at this size.
model:
  lr: 1e-4
  critic_lr: 1e-4
  betas: [0.0, 0.9]
  critic_betas: [0.0, 0.9]
  lambda1: 10
  inner_steps: 5
