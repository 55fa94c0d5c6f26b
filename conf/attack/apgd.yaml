# Croce and Hein (2020). It chooses its own step sizes.
name: apgd
_target_: rankwise.attacks.Apgd
epsilon: 0.1
norm: inf
fraction: 1.0
steps: 100
restarts: 1
targets: 0
