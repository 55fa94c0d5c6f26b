title: "Figure 5.1: too small and too large a latent space, on the S-curve"
cost: 10 min
grid:
  data: [s_curve]
  model: [wgan_gp, wae]
  model.latent_dim: [1, 2, 3]
  seed: [range(8)]
  model.prior: [normal] # the figure is about the raw samples, whose faults these two would mend
  model.keep_forms: [false]
measured: [w1, w1_floor, reconstruction_error, mmd_latent]
published:
  keys: []
  rows: [] # the dissertation has pictures, and no figures
claims:
  - text: With one latent dimension, WGAN covers the surface worse than with two
    test: falls
    metric: w1
    where: {model: wgan_gp}
    key: model.latent_dim
    values: [1, 2]
  - text: With three, WAE's codes fit the prior worse than with two
    test: rises
    metric: mmd_latent
    where: {model: wae}
    key: model.latent_dim
    values: [2, 3]
  - text: With three, WAE generates worse than with two
    test: rises
    metric: w1
    where: {model: wae}
    key: model.latent_dim
    values: [2, 3]
