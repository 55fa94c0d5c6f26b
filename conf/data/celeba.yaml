defaults:
  - celeba_schema
  - /domain@_global_: images
  - _self_

name: celeba
_target_: rankwise.data.celeba
