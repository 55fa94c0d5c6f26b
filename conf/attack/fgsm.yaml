# Equation 4.1.
name: fgsm
_target_: rankwise.attacks.Fgsm
epsilon: 0.1
norm: inf
fraction: 1.0
