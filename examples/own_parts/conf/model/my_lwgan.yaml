defaults:
  - lwgan
  - _self_

name: my_lwgan
encoder:
  _target_: parts.ResidualEncoder
  size: 96
penalties:
  cycle:
    _target_: parts.cycle
    weight: 0.1
