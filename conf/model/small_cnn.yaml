# @package _global_
# Small enough to train and certify on a CPU. One recipe serves all images.
defaults:
  - small_cnn_schema
  - _self_

epochs: ${if_quantized:${if_attacked:12,35},20}
batch_size: ${if_quantized:128,128}
log_every: 1000

model:
  name: small_cnn
  # With model.quantize every weight costs bits, so the network is far smaller.
  channels: ${if_quantized:[6,12]}
  hidden: ${if_quantized:[]}
  pool: ${if_quantized:2}
  contrast: ${if_quantized:${if_attacked:12,4}}
  lr: ${if_quantized:6e-4}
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
