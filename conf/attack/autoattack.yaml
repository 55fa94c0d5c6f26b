# Croce and Hein (2020), for `rankwise evaluate`. It needs the extra `autoattack`.
name: autoattack
_target_: rankwise.attacks.autoattack.AutoAttack
epsilon: 0.1
norm: inf
