title: "Figures 1 to 3 of the CNN paper: gap, size and distance from initialisation"
cost: 10 min
grid:
  data: [cifar10]
  model: [all_conv]
  model.width: [32, 16, 12, 8] # the slowest first
  seed: [0, 1, 2]
paper_grid:
  model.width: [192, 128, 96, 64, 48, 32]
  model.lr: [0.0003, 0.001, 0.002]
  batch_size: [32, 64, 128]
  seed: [0, 1, 2, 3, 4]
measured: [gap, test_error, parameters, distance_from_init]
published:
  keys: []
  rows: [] # the paper has figures, and no table
worked: rankwise.bounds.comparisons.worked_tables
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
