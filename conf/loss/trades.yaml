# Zhang et al. (2019).
name: trades
_target_: rankwise.losses.trades.trades
beta: 6.0
