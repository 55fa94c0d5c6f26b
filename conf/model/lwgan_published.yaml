# Algorithm 1 as published: every departure is switched off.
defaults:
  - lwgan_schema
  - /recipe: lwgan_published_${domain@_global_}_${size}
  - _self_

name: lwgan_published
standardize: false
fix_scale: false
unroll_steps: 0
penalty_anchor: real
one_sided_penalty: false
cosine_decay: false
project_after: null
activation: relu
lambda3: 0.01

# The dissertation gives none of these: they are WGAN-GP's betas, and tolerances that only a
# near-perfect fit meets.
betas: [0.5, 0.9]
critic_betas: [0.5, 0.9]
stop_risk: 1e-3
stop_gap: 1e-4
