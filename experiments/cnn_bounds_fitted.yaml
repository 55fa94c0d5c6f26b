title: "The CNN paper's grid of rates and batch sizes, on few enough images to fit them"
cost: 10 min
grid:
  data: [cifar10]
  data.n_train: [256]
  data.n_validation: [64]
  data.n_test: [2000]
  model: [all_conv]
  model.width: [48, 32, 20] # the slowest first
  model.lr: [0.001, 0.002]
  model.lr_decay: [0.98]
  batch_size: [32, 64]
  epochs: [80]
  seed: [0, 1, 2]
measured: [gap, train_error, test_error, parameters, distance_from_init]
published:
  keys: []
  rows: [] # the paper has figures, and no table
claims:
  - text: The gap grows with W·‖K − K₀‖σ
    test: follows
    metric: gap
    key: parameters_times_distance
  - text: The gap stays almost flat as W grows
    test: same
    metric: gap
    key: model.width
    margin: 0.03 # in error, from the narrowest network to the widest
  - text: ‖K − K₀‖σ falls as W grows
    test: falls
    metric: distance_from_init
    key: model.width
