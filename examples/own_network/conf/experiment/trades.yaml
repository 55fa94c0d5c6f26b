# @package _global_
# From the folder above: rankwise train --config-dir=conf experiment=trades out=runs/trades
defaults:
  - override /data: mnist
  - override /model: nn_5_10_2
  - override /attack: pgd
  - override /loss: trades
  - override /optimizer: sgd
  - override /scheduler: one_cycle
  - override /callbacks: [early_stopping, best]
  - override /logger: tensorboard

data:
  n_train: 10000
  augment: [crop]
model:
  name: resnet
  net: {_target_: resnet.ResNet}
  lr: 0.05
attack: {epsilon: 0.1, steps: 5}
loss: {beta: 6}
optimizer: {weight_decay: 5e-4}
callbacks:
  early_stopping: {monitor: adv_validation_error, patience: 2}
trainer:
  max_epochs: 6
  gradient_clip_val: 1.0
batch_size: 100
