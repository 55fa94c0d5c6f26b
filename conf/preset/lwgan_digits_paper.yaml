# @package _global_
# Appendix A.2. The dissertation gives no budget for MNIST, so this is §5.4.1's.
defaults:
  - lwgan_digits_small
  - _self_

steps: 16000
batch_size: 256

model:
  latent_dim: 64
  width: 128
  # Eight times the width, an eighth of the rate.
  lr: 2.5e-4
  critic_lr: 2.5e-5
  unroll_lr: 2.5e-4
