# @package _global_
epochs: 1 # unused: every config has a budget, and this model takes no steps
figures: false
