# @package _global_
steps: 3000
batch_size: 64

model:
  latent_dim: 32
  width: 16
  activation: relu
  # A critic as fast as the generator pulls on the reconstructions as hard as their error does.
  lr: 2e-3
  critic_lr: 2e-4
  # Images lose more to the projection than points do, and need longer to adapt to it.
  project_after: 0.3
  unroll_steps: 400
  unroll_lr: 2e-3
  encoder:
    _target_: rankwise.nets.conv_down
    width: ${model.width}
    activation: relu
  generator:
    _target_: rankwise.nets.conv_up
    width: ${model.width}
    activation: ${model.activation}
  critic:
    _target_: rankwise.nets.conv_down
    width: ${model.width}
    activation: ${model.activation}
