defaults:
  - nn_5_10_2
  - _self_

name: nn_5_10_2_5_8
hidden: [5, 10, 2, 5, 8]
