# Like `own`, with the networks and schedules for images.
defaults:
  - /domain@_global_: images
  - _self_

name: own
_target_: ???
