defaults:
  - sampled_schema
  - /domain@_global_: points
  - _self_

name: s_curve
_target_: rankwise.data.s_curve
