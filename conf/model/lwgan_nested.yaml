# One training scores every rank. It works in principal components, whatever the data.
defaults:
  - nested_schema
  - /evaluation@_global_.evaluation: nested_schema
  - /preset@_global_: nested
  - _self_

name: lwgan_nested
