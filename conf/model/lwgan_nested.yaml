# The model of `rankwise dimension`. conf/recipe/lwgan_nested.yaml has its networks and schedule.
defaults:
  - nested_schema
  - /recipe: lwgan_nested_${domain@_global_}_${size}
  - _self_

name: lwgan_nested
