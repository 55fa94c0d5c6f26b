# `data=file` becomes this when data.path is a folder, a zip or an array of images.
defaults:
  - file_schema
  - /domain@_global_: images
  - _self_

name: file
_target_: rankwise.data.file
augment: ${if_mixed:[shift],null} # and no flip, which changes some images' classes
