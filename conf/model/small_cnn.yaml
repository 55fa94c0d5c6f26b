# @package _global_
# Small enough to train and certify on a CPU. One recipe serves all images.
defaults:
  - small_cnn_schema
  - _self_

epochs: 20
batch_size: 128
log_every: 1000

model:
  name: small_cnn
  net:
    _target_: rankwise.nets.SmallCnn
    channels: ${model.channels}
    hidden: ${model.hidden}
    spectral_norm: ${model.spectral_norm}
    norm: ${model.norm}
    rank: ${model.rank}
    dropout: ${model.dropout}
    activation: ${model.activation}
    bias: ${model.bias}
