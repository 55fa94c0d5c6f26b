# §4 of the CNN paper.
epochs: ${if_picked:50,8} # under model.pick, an epoch is a round
batch_size: 64
log_every: 250
model:
  net:
    _target_: rankwise.nets.AllConv
    width: ${model.width}
    dropout: ${model.dropout}
    activation: ${model.activation}
    bias: ${model.bias}
    unit_init: ${model.unit_init}
    spectral_norm: ${model.spectral_norm}
    norm: ${model.norm}

paper: # It gives no widths or budget. These are usual ones for CIFAR-10 on a GPU.
  epochs: 60
  log_every: 1000
  model:
    width: 96
    lr_decay: 0.95
