defaults:
  - sampled_schema
  - /domain@_global_: points
  - _self_

name: swiss_roll
_target_: rankwise.data.swiss_roll
