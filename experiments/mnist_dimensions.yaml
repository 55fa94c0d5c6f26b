title: "Figures 5.7 and 5.8: the dimensions of two digits and of all MNIST"
cost: 50 min
grid:
  model: [lwgan]
  data: [mnist]
  data.digit: [1, 2, null]
  seed: [0, 1, 2, 3, 4]
  figures: [true]
measured: [intrinsic_dimension, reconstruction_error, reconstruction_error_pca]
published:
  keys: [data.digit]
  rows: [[1, 4], [2, 13], [null, 13]]
claims:
  - text: Digit 1 has dimension 4
    test: equals
    metric: intrinsic_dimension
    where: {data.digit: 1}
    value: 4
  - text: Digit 2 has dimension 13
    test: equals
    metric: intrinsic_dimension
    where: {data.digit: 2}
    value: 13
  - text: All digits together have dimension 13
    test: equals
    metric: intrinsic_dimension
    where: {data.digit: null}
    value: 13
  - text: Digit 1 has a lower dimension than digit 2
    test: rises
    metric: intrinsic_dimension
    key: data.digit
    values: [1, 2]
