defaults:
  - sampled_schema
  - /domain@_global_: points
  - _self_

name: ring
_target_: rankwise.data.ring
