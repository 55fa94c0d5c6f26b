# §4.4's networks are named by their hidden layers. conf/recipe/dense.yaml has the rest.
defaults:
  - classifier_schema
  - /recipe: dense_${domain@_global_}_${size}
  - _self_

name: nn_5_10_2
hidden: [5, 10, 2]
