defaults:
  - file_schema
  - /domain@_global_: points
  - _self_

name: file
_target_: rankwise.data.file
