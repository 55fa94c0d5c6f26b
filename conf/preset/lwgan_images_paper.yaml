# @package _global_
# Appendix A.3. The dissertation gives no budget or rates for CelebA; these are about 80 epochs.
defaults:
  - lwgan_images_small
  - _self_

steps: 100000
batch_size: 128
log_every: 250
checkpoint_seconds: 300

model:
  latent_dim: 128
  width: 128
  activation: leaky_relu
  lr: 2.5e-4
  critic_lr: 2.5e-5
  unroll_lr: 2.5e-4
  encoder:
    activation: ${model.activation}
    instance_norm: true
  generator:
    activation: relu
    batch_norm: true
  critic:
    stages: 3
    instance_norm: true
