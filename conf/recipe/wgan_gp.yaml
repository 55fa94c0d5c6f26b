# WGAN-GP, with LWGAN's networks. It has no autoencoder to warm up, so it takes more steps.
steps: 3000
model:
  keep_forms: true

points:
  batch_size: 128
  threads: 1 # these matrices are too small for a second thread to pay
  model:
    latent_dim: 5
    hidden: [128, 128, 128]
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
      activation: relu
      lr: 2.5e-4
      critic_lr: 5e-4
      unroll_lr: 1.25e-3

digits, images:
  batch_size: 64
  model:
    latent_dim: 32
    width: 16
    activation: relu
    unroll_steps: 400
    unroll_lr: 2e-3
    lr: 4e-3
    critic_lr: 4e-3 # with no reconstruction to lean on, the critic has to keep up
    betas: [0.0, 0.9]
    critic_betas: [0.0, 0.9]
    lambda1: 10
    generator:
      _target_: rankwise.nets.conv_up
      width: ${model.width}
      activation: ${model.activation}
    critic:
      _target_: rankwise.nets.conv_down
      width: ${model.width}
      activation: ${model.activation}
  small:
    model:
      critic: {activation: leaky_relu} # every ReLU of a layer can switch off for good
  paper: # WGAN-GP's usual settings. They have not been tried at this size.
    model:
      width: 128
      unroll_lr: 2.5e-4
      lr: 1e-4
      critic_lr: 1e-4
      inner_steps: 5

digits:
  small:
    model:
      activation: silu
      generator: {stages: 2, dense: 256}
  paper: # Appendix A.2. The dissertation gives no budget for MNIST, so this is §5.4.1's.
    steps: 16000
    batch_size: 256
    model:
      latent_dim: 64

images:
  model: # as many stages as it takes to reach about 4 × 4
    generator: {stages: null}
    critic: {stages: null}
  small:
    steps: 9000 # about as long as LWGAN takes with its refiner
    model: # with the digits' generator and rates, the critic falls behind and the samples are noisy
      unroll_steps: 0
      lr: 1e-3
      critic_lr: 2e-3
      generator: {batch_norm: true}
  paper: # Appendix A.3. The dissertation gives no budget or rates; this is about 80 epochs.
    steps: 100000
    batch_size: 128
    log_every: 250
    checkpoint_seconds: 300
    model:
      latent_dim: 128
      activation: leaky_relu
      generator:
        activation: relu
        batch_norm: true
      critic:
        stages: 3
        instance_norm: true
