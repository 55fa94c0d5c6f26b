title: "Figures 5.4 to 5.6: the dimensions of the toy data"
cost: 20 min
grid:
  model: [lwgan]
  data: [swiss_roll, s_curve, hyperplane, ring, grid]
  model.latent_dim: [5, 10]
  seed: [0, 1, 2, 3, 4]
  figures: [true]
measured: [intrinsic_dimension, w1, w1_floor]
published:
  keys: [data]
  rows: [[swiss_roll, 1], [s_curve, 2], [hyperplane, 4], [ring, 1], [grid, 2]]
claims:
  - text: swiss_roll has dimension 1
    test: equals
    metric: intrinsic_dimension
    where: {data: swiss_roll}
    value: 1
  - text: s_curve has dimension 2
    test: equals
    metric: intrinsic_dimension
    where: {data: s_curve}
    value: 2
  - text: hyperplane has dimension 4
    test: equals
    metric: intrinsic_dimension
    where: {data: hyperplane}
    value: 4
  - text: ring has dimension 1
    test: equals
    metric: intrinsic_dimension
    where: {data: ring}
    value: 1
  - text: grid has dimension 2
    test: equals
    metric: intrinsic_dimension
    where: {data: grid}
    value: 2
