title: "Table 4.1: adversarial generalization gaps on two spirals"
cost: 5 min
grid:
  data: [two_spirals]
  model: [nn_5_10_2_5_8, nn_5_10_2_5, nn_5_10_2] # the slowest first
  model.spectral_norm: [true, false]
  attack: [fgsm]
  attack.epsilon: [0.0, 0.5, 1.0, 1.5]
  seed: [range(50)] # fixed before they were run
measured: [adv_gap, adv_fresh_gap, adv_train_error, test_error]
published:
  keys: [model.spectral_norm, model, attack.epsilon]
  rows:
    - [true, nn_5_10_2, 0.0, 0.0012]
    - [true, nn_5_10_2, 0.5, 0.0128]
    - [true, nn_5_10_2, 1.0, 0.0234]
    - [true, nn_5_10_2, 1.5, 0.0332]
    - [true, nn_5_10_2_5, 0.0, 0.0042]
    - [true, nn_5_10_2_5, 0.5, 0.0096]
    - [true, nn_5_10_2_5, 1.0, 0.0204]
    - [true, nn_5_10_2_5, 1.5, 0.0364]
    - [true, nn_5_10_2_5_8, 0.0, 0.0028]
    - [true, nn_5_10_2_5_8, 0.5, 0.0090]
    - [true, nn_5_10_2_5_8, 1.0, 0.0222]
    - [true, nn_5_10_2_5_8, 1.5, 0.0320]
    - [false, nn_5_10_2, 0.0, 0.0062]
    - [false, nn_5_10_2, 0.5, 0.0156]
    - [false, nn_5_10_2, 1.0, 0.0308]
    - [false, nn_5_10_2, 1.5, 0.0404]
    - [false, nn_5_10_2_5, 0.0, 0.0068]
    - [false, nn_5_10_2_5, 0.5, 0.0158]
    - [false, nn_5_10_2_5, 1.0, 0.0230]
    - [false, nn_5_10_2_5, 1.5, 0.0302]
    - [false, nn_5_10_2_5_8, 0.0, 0.0056]
    - [false, nn_5_10_2_5_8, 0.5, 0.0114]
    - [false, nn_5_10_2_5_8, 1.0, 0.0340]
    - [false, nn_5_10_2_5_8, 1.5, 0.0386]
# §4.4's claims, judged on the fresh sample, since a test set of 1,000 is noisier than the gaps.
claims:
  - text: Spectral normalisation reduces the adversarial gap
    test: rises
    metric: adv_fresh_gap
    key: model.spectral_norm
    values: [true, false]
    margin: 0.002 # half the mean published effect of spectral normalisation
  - text: With spectral normalisation and a low-rank layer, the gap does not depend on depth
    test: same
    metric: adv_fresh_gap
    where: {model.spectral_norm: true}
    key: model
    values: [nn_5_10_2, nn_5_10_2_5_8]
    margin: 0.005 # about the largest difference between depths in the published rows
  - text: The gap grows with the attack's size
    test: rises
    metric: adv_fresh_gap
    key: attack.epsilon
    values: [0.0, 0.5, 1.0, 1.5]
    margin: 0.002
