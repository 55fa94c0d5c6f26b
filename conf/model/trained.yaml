# A classifier that was trained elsewhere. `rankwise evaluate` chooses this.
defaults:
  - trained_schema
  - /evaluation@_global_.evaluation: trained_schema
  - /preset@_global_: trained
  - _self_
