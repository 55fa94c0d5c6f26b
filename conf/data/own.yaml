# Your own `_target_`, which is given any other keys. docs/extending.md says what it returns.
defaults:
  - /domain@_global_: points
  - _self_

name: own
_target_: ???
