# @package _global_
# The paper gives no widths or budget. These are usual ones for CIFAR-10 on a GPU.
epochs: 60
batch_size: 64
log_every: 1000

model:
  width: 96
  lr_decay: 0.95
