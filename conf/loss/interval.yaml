# Gowal et al. (2018).
name: interval
_target_: rankwise.losses.interval.Interval
ramp: 0.3
widen: 1.1
double_up_to: ${if_contrast:0.17,0.0} # a contrast step hides smaller changes from training
clean: 0.0
