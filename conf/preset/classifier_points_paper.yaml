# @package _global_
# §4.4's schedule.
epochs: 150
batch_size: 50
log_every: 300
# These matrices are too small for a second thread to pay.
threads: 1
