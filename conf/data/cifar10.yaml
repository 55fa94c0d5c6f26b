defaults:
  - cifar10_schema
  - /domain@_global_: images
  - _self_

name: cifar10
_target_: rankwise.data.cifar10
augment: ${if_mixed:[shift,flip],null}
