# @package _global_
# The published schedule takes about a minute.
defaults:
  - classifier_points_paper
