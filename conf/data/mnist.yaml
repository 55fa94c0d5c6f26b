defaults:
  - mnist_schema
  - /domain@_global_: digits
  - _self_

name: mnist
_target_: rankwise.data.mnist
augment: ${if_mixed:[shift],null}
