# @package _global_
# The networks for digits, with as many stages as it takes to reach about 4 × 4.
defaults:
  - lwgan_digits_small
  - _self_

model:
  encoder: {stages: null}
  generator: {stages: null}
  critic: {stages: null}
