# @package _global_
# A classifier that was trained elsewhere. `rankwise evaluate` chooses this.
defaults:
  - trained_schema
  - _self_

epochs: 1 # unused: every config has a budget, and this model takes no steps
figures: false

model:
  name: trained
