# The networks and schedule of Algorithm 1 as published. The dissertation gives no rates.
points:
  batch_size: 128
  threads: 1 # these matrices are too small for a second thread to pay
  model:
    latent_dim: 5
    hidden: [128, 128, 128]
    lr: 4e-4
    critic_lr: 4e-4
    prior_lr: 3e-2 # at the networks' rate, A drops no direction
    encoder:
      _target_: rankwise.nets.mlp
      hidden: ${model.hidden}
      activation: relu
    generator:
      _target_: rankwise.nets.mlp
      hidden: ${model.hidden}
      activation: ${model.activation}
    critic:
      _target_: rankwise.nets.mlp
      hidden: ${model.hidden}
      activation: ${model.activation}
  paper: # Appendix A.1 and §5.4.1. Four times the width, a quarter of the rate.
    steps: 16000
    batch_size: 256
    threads: null
    model:
      hidden: [512, 512, 512]
      lr: 1e-4
      critic_lr: 1e-4
      unroll_lr: 1.25e-3
      encoder:
        hidden: [1024, 512, 256, 128]

digits, images:
  batch_size: 64
  model:
    latent_dim: 32
    width: 16
    lr: 1e-3 # Adam's usual rate
    critic_lr: 1e-3
    prior_lr: 1e-3
    unroll_lr: 2e-3
    encoder:
      _target_: rankwise.nets.conv_down
      width: ${model.width}
      activation: relu
    generator:
      _target_: rankwise.nets.conv_up
      width: ${model.width}
      activation: ${model.activation}
    critic:
      _target_: rankwise.nets.conv_down
      width: ${model.width}
      activation: ${model.activation}
  paper:
    model:
      width: 128
      unroll_lr: 2.5e-4

digits:
  paper: # Appendix A.2. The dissertation gives no budget for MNIST, so this is §5.4.1's.
    steps: 16000
    batch_size: 256
    model:
      latent_dim: 64

images:
  model: # as many stages as it takes to reach about 4 × 4
    encoder: {stages: null}
    generator: {stages: null}
    critic: {stages: null}
  paper: # Appendix A.3. The dissertation gives no budget; this is about 80 epochs.
    steps: 100000
    batch_size: 128
    log_every: 250
    checkpoint_seconds: 300
    model:
      latent_dim: 128
      encoder:
        activation: ${model.activation}
        instance_norm: true
      generator:
        activation: relu
        batch_norm: true
      critic:
        stages: 3
        instance_norm: true

small:
  steps: 3000
