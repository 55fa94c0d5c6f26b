# Equation 2.4. conf/recipe/wgan_gp.yaml has its networks and schedule.
defaults:
  - wgan_schema
  - /recipe: wgan_gp_${domain@_global_}_${size}
  - _self_

name: wgan_gp
