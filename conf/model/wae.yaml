# Equation 2.5, with the MMD. conf/recipe/wae.yaml has its networks and schedule.
defaults:
  - wae_schema
  - /recipe: wae_${domain@_global_}_${size}
  - _self_

name: wae
