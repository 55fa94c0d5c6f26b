# A Lightning logger is a named entry, so that several can be chosen at once.
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  name: tensorboard
  version: ''
  default_hp_metric: false
