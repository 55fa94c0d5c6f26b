# Equation 2.5, with the MMD. It has LWGAN's networks and budget.
defaults:
  - wae_schema
  - /evaluation@_global_.evaluation: wae_schema
  - /preset@_global_: lwgan_${domain@_global_}_${size}
  - optional /tuning@_global_: wae_${domain@_global_}_${size}
  - _self_

name: wae
