# Equation 2.4, with the gradient penalty, or with model.clip weight clipping. It has LWGAN's networks and budget.
defaults:
  - wgan_schema
  - /evaluation@_global_.evaluation: wgan_schema
  - /preset@_global_: lwgan_${domain@_global_}_${size}
  - optional /tuning@_global_: wgan_gp_${domain@_global_}_${size}
  - _self_

name: wgan_gp
