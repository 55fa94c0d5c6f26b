# @package _global_
# §4.4's schedule.
epochs: 150
batch_size: 50
log_every: 500
