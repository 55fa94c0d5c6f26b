# §4.4's classifiers and schedule.
epochs: ${if_picked:50,150} # under model.pick, an epoch is a round
batch_size: 50
log_every: 500
model:
  lr: ${if_picked:1e-2,1e-3}
  net:
    _target_: rankwise.nets.ConstrainedMlp
    hidden: ${model.hidden}
    spectral_norm: ${model.spectral_norm}
    norm: ${model.norm}
    rank: ${model.rank}
    dropout: ${model.dropout}
    activation: ${model.activation}
    bias: ${model.bias}

points: # the published schedule takes about a minute
  log_every: 300
  threads: 1 # these matrices are too small for a second thread to pay

digits, images:
  small:
    epochs: ${if_picked:100,15} # an epoch of MNIST is ten of the spirals, so this takes as many steps as §4.4
