# @package _global_
# Appendix A.1 and §5.4.1.
defaults:
  - lwgan_points_small
  - _self_

steps: 16000
batch_size: 256
threads: null

model:
  hidden: [512, 512, 512]
  activation: relu
  encoder:
    hidden: [1024, 512, 256, 128]
  # Four times the width, a quarter of the rate.
  lr: 2.5e-4
  critic_lr: 5e-4
  unroll_lr: 1.25e-3
