# @package _global_
# Small enough to train and certify on a CPU.
defaults:
  - small_cnn_schema
  - _self_
  - /recipe: small_cnn_${domain@_global_}_${size}

epochs: ${if_picked:100,${if_quantized:${if_attacked:10,32},13}} # an epoch of model.pick is a round
batch_size: ${if_mixed:256,${if_picked:32,${if_quantized:128,64}}}
log_every: 1000
trainer:
  gradient_clip_val: ${if_quantized:0,1}
  # Attacking every sample, here or at the end, would take as long as training.
  limit_val_batches: ${if_mixed:2,8}
evaluation:
  attacked_train_samples: 5000
  # Many samples need CROWN and few need more, so a small effort on all beats a full one on some.
  effort: ${if_mixed:0.3,null}
  verified_samples: ${if_mixed:10000,null}

model:
  name: small_cnn
  # With model.quantize every weight costs bits, so the network is far smaller.
  channels: ${if_quantized:[8,16]}
  last_rank: ${if_quantized:7}
  hidden: ${if_quantized:[]}
  pool: ${if_quantized:2}
  contrast: ${if_quantized:${if_attacked:12,4}}
  lr: ${if_quantized:6e-4}
  muon_lr: ${if_mixed:0.02,null}
  net:
    _target_: rankwise.nets.SmallCnn
    channels: ${model.channels}
    hidden: ${model.hidden}
    spectral_norm: ${model.spectral_norm}
    norm: ${model.norm}
    rank: ${model.rank}
    dropout: ${model.dropout}
    activation: ${model.activation}
    bias: ${model.bias}
    contrast: ${model.contrast}
