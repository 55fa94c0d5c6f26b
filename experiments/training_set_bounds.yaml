title: "The papers' bounds, two proved ones and the measured gap, as the training set grows"
cost: 10 min
grid:
  data: [mnist]
  data.n_train: [null, 10000, 1000, 100] # null is all
  model: [small_cnn]
  seed: [0, 1]
variants: # Each takes far fewer steps than its recipe, so its bound is higher.
  - {model.pick: [true], steps: [4000]}
  - {model.quantize: [true], steps: [2000]}
  - {steps: [1500]}
measured: [risk_upper_train, test_error, gap, bound_theorem_3_1_root, bound_bartlett]
published:
  keys: []
  rows: [] # neither paper varies the number of samples
claims:
  - text: The bound of model.pick falls as the training set grows
    test: falls
    metric: risk_upper_train
    where: {model.pick: true}
    key: data.n_train
    values: [100, null]
  - text: The bound of model.quantize falls as the training set grows
    test: falls
    metric: risk_upper_train
    where: {model.quantize: true}
    key: data.n_train
    values: [100, null]
