# @package _global_
defaults:
  - wgan_gp_digits_small
