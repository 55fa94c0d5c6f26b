# The choices of four small groups. A file of the same name in your --config-dir replaces one.
size:
  small: small # minutes on a laptop
  paper: paper # the published widths and budgets

# model.lr is the learning rate. Any other key goes to the _target_.
optimizer:
  adam: {name: adam, _target_: torch.optim.Adam, weight_decay: 0.0}
  adamw: {name: adamw, _target_: torch.optim.AdamW, weight_decay: 0.01}
  sgd: {name: sgd, _target_: torch.optim.SGD, weight_decay: 0.0, momentum: 0.9, nesterov: false}

# `interval` says whether a schedule moves on after each step or each epoch. A null is filled in.
scheduler:
  constant: {name: constant, _target_: torch.optim.lr_scheduler.ConstantLR, interval: step, factor: 1.0}
  cosine: {name: cosine, _target_: torch.optim.lr_scheduler.CosineAnnealingLR, interval: step}
  step: {name: step, _target_: torch.optim.lr_scheduler.StepLR, interval: epoch, step_size: null, gamma: 0.1}
  one_cycle: {name: one_cycle, _target_: torch.optim.lr_scheduler.OneCycleLR, interval: step}

# A null `monitor` is the model's main validation metric.
callbacks:
  early_stopping:
    early_stopping: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: null, mode: min, patience: 3}
  best:
    best: {_target_: rankwise.training.best.KeepBest, monitor: null, mode: min}
