description: The rank that lwgan finds for two digits and for all of MNIST (§5.4.2).
grid:
  model: [lwgan]
  data: [mnist]
  data.digit: [1, 2, null]
  seed: [0]
published:
  data.digit: {1: 4, 2: 13, null: 13}
