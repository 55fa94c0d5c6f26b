# Gowal et al. (2018), and with `mix` De Palma et al. (2024).
name: interval
_target_: rankwise.losses.interval.Interval
ramp: 0.3
widen: 1.1
double_up_to: ${if_contrast:0.17,0.0} # a contrast step hides smaller changes from training
clean: 0.0
mix: null # the share of the attacked loss; null is 1 − (ε / mix_below)², or 0 at a larger ε
mix_below: ${if_certifying:${if_contrast:0.2,0.032},0.0}
quick: ${if_certifying:true,false}
