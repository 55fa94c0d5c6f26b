# Gowal et al. (2018), and with `mix` De Palma et al. (2024).
name: interval
_target_: rankwise.losses.interval.Interval
ramp: ${if_contrast:${if_mixed:0.2,0.3},0.3}
widen: 1.1
double_up_to: ${if_contrast:${if_mixed:0.135,${if_picked:0.135,0.17}},0.0} # a contrast step hides smaller changes from training
clean: ${if_picked:0.5,0.0} # many picks cannot be certified, and on those alone the network goes flat
# The share of the attacked loss. A large ε needs more of the intervals, or the verifier falls behind.
mix: ${if_contrast:${default_mix:0.88,0.15,0.75},${default_mix:0.94,0.016,0.5}}
quick: ${if_mixed:true,false}
