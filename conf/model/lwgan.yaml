# Objective 5.8. conf/recipe/lwgan.yaml has its networks and schedule.
defaults:
  - lwgan_schema
  - /recipe: lwgan_${domain@_global_}_${size}
  - _self_

name: lwgan
