# @package _global_
# A kernel of width 1 sees nothing in this many dimensions. This is √(d/2), and is untuned.
model:
  mmd_bandwidth: 8
  lambda2: 50
