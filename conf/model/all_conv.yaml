# §4 of the CNN paper.
defaults:
  - cnn_schema
  - /evaluation@_global_.evaluation: cnn_schema
  - /preset@_global_: cnn_${size}
  - _self_

name: all_conv
net:
  _target_: rankwise.nets.AllConv
  width: ${model.width}
  dropout: ${model.dropout}
  activation: ${model.activation}
  bias: ${model.bias}
  unit_init: ${model.unit_init}
  spectral_norm: ${model.spectral_norm}
  norm: ${model.norm}
