# One training scores every rank. It works in principal components, so one recipe serves all data.
steps: 1500
batch_size: 96
# These matrices are too small for a second thread to pay.
threads: 1

trainer:
  precision: 32-true # the denoiser resolves half a percent, and clips its gradients

model:
  prior: fitted
  keep_forms: true
  validate: true
  hidden: [128, 128, 128]
  lr: 0.002
  unroll_steps: 500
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
    hidden: [64, 64]
    activation: ${model.activation}
