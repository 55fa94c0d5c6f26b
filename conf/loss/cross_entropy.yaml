# Equation 4.8.
name: cross_entropy
_target_: rankwise.losses.cross_entropy.cross_entropy
