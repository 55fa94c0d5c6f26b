# LWGAN with A fixed at the identity. conf/recipe/iwgan.yaml has its networks and schedule.
defaults:
  - iwgan_schema
  - /recipe: iwgan_${domain@_global_}_${size}
  - _self_

name: iwgan
