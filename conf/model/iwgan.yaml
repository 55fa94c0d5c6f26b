# LWGAN with A fixed at the identity. It has LWGAN's networks and budget.
defaults:
  - iwgan_schema
  - /evaluation@_global_.evaluation: iwgan_schema
  - /preset@_global_: lwgan_${domain@_global_}_${size}
  - optional /tuning@_global_: iwgan_${domain@_global_}_${size}
  - _self_

name: iwgan
