# @package _global_
steps: 3000
batch_size: 128
# These matrices are too small for a second thread to pay.
threads: 1

model:
  latent_dim: 5
  hidden: [128, 128, 128]
  encoder:
    _target_: rankwise.nets.mlp
    hidden: ${model.hidden}
    activation: relu
  generator:
    _target_: rankwise.nets.mlp
    hidden: ${model.hidden}
    activation: ${model.activation}
  critic:
    _target_: rankwise.nets.mlp
    hidden: ${model.hidden}
    activation: ${model.activation}
