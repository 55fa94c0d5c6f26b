defaults:
  - sampled_schema
  - /domain@_global_: points
  - _self_

name: grid
_target_: rankwise.data.grid
