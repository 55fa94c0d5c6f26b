defaults:
  - spiral_schema
  - /domain@_global_: points
  - _self_

name: two_spirals
_target_: rankwise.data.two_spirals
