# @package _global_
# From the folder above: rankwise train --config-dir=conf experiment=pick out=runs/pick
defaults:
  - override /data: mnist
  - override /model: small_cnn

model:
  name: resnet
  net: {_target_: resnet.ResNet}
  pick: true
epochs: 50
