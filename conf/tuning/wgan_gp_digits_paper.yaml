# @package _global_
defaults:
  - wgan_gp_images_paper
