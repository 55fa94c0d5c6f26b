# @package _global_
# An epoch of MNIST is ten of the spirals, so this takes as many steps as §4.4.
defaults:
  - classifier_digits_paper
  - _self_

epochs: 15
