title: "Table 4.1 with 100 training samples, where gaps are large enough to resolve"
cost: 10 min
grid:
  data: [two_spirals]
  model: [nn_5_10_2_5_8, nn_5_10_2_5, nn_5_10_2] # the slowest first
  model.spectral_norm: [true, false]
  attack: [fgsm]
  attack.epsilon: [0.0, 0.5, 1.0, 1.5]
  seed: [range(50)] # fixed before they were run
  data.n_train: [100]
  steps: [15000] # as many updates as the published schedule
measured: [adv_gap, adv_fresh_gap, adv_train_error, test_error]
published:
  keys: []
  rows: [] # the dissertation has no figures at this sample size
# §4.4's claims, judged on the fresh sample, since a test set of 1,000 is noisier than the gaps.
claims:
  - text: Spectral normalisation reduces the adversarial gap
    test: rises
    metric: adv_fresh_gap
    key: model.spectral_norm
    values: [true, false]
    margin: 0.005 # a quarter of the margin for depth
  - text: With spectral normalisation and a low-rank layer, the gap does not depend on depth
    test: same
    metric: adv_fresh_gap
    where: {model.spectral_norm: true}
    key: model
    values: [nn_5_10_2, nn_5_10_2_5_8]
    margin: 0.02 # Table 4.1's margin is 0.005, and gaps are several times larger here
  - text: The gap grows with the attack's size
    test: rises
    metric: adv_fresh_gap
    key: attack.epsilon
    values: [0.0, 0.5, 1.0, 1.5]
    margin: 0.005
