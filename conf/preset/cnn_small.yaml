# @package _global_
epochs: 8
batch_size: 64
log_every: 250
