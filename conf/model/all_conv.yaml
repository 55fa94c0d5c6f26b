# §4 of the CNN paper. conf/recipe/all_conv.yaml has its network and schedule.
defaults:
  - cnn_schema
  - /recipe: all_conv_${domain@_global_}_${size}
  - _self_

name: all_conv
