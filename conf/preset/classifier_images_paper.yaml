# @package _global_
defaults:
  - classifier_digits_paper
