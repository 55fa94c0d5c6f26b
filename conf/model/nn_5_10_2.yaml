# §4.4's networks are named by their hidden layers. Set model.hidden for any others.
defaults:
  - classifier_schema
  - /evaluation@_global_.evaluation: classifier_schema
  - /preset@_global_: classifier_${domain@_global_}_${size}
  - _self_

name: nn_5_10_2
hidden: [5, 10, 2]
net:
  _target_: rankwise.nets.ConstrainedMlp
  hidden: ${model.hidden}
  spectral_norm: ${model.spectral_norm}
  norm: ${model.norm}
  rank: ${model.rank}
  dropout: ${model.dropout}
  activation: ${model.activation}
  bias: ${model.bias}
