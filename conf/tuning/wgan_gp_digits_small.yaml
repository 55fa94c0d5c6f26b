# @package _global_
# With no reconstruction to lean on, the critic has to keep up with the generator.
model:
  lr: 4e-3
  critic_lr: 4e-3
  betas: [0.0, 0.9]
  lambda1: 10
