defaults:
  - sampled_schema
  - /domain@_global_: points
  - _self_

name: hyperplane
_target_: rankwise.data.hyperplane
