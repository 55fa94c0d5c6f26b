# Objective 5.8, trained by the recipe that docs/lwgan.md describes.
defaults:
  - lwgan_schema
  - /evaluation@_global_.evaluation: lwgan_schema
  - /preset@_global_: lwgan_${domain@_global_}_${size}
  - _self_

name: lwgan
