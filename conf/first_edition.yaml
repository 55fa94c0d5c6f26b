# The first release's defaults. A run that was begun with them keeps them, and tests/released holds
# them to that release's. They are those of conf/recipe/ without its `small` sections, changed so:
added: [edition, prior, keep_forms] # null then

lwgan:
  small: {steps: 3000}

iwgan:
  small:
    steps: 3000
    digits:
      model: {latent_dim: 10, mmd_bandwidth: 2.2}
    images:
      model: {mmd_bandwidth: 4}

wae:
  small:
    steps: 3000
    digits:
      model: {latent_dim: 10, mmd_bandwidth: 1.5, lambda2: 20, lr: 4e-3}
    images:
      model: {mmd_bandwidth: 4}
