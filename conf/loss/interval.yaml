# Gowal et al. (2018).
name: interval
_target_: rankwise.losses.interval.Interval
ramp: 0.3
widen: 1.1
clean: 0.0
