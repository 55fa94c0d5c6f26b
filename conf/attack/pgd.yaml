name: pgd
_target_: rankwise.attacks.Pgd
epsilon: 0.1
norm: inf
fraction: 1.0
steps: 10
step_size: null
restarts: 1
