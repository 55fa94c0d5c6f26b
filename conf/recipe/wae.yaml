# WAE, with LWGAN's networks and budget.
model:
  prior: fitted
  keep_forms: true
  validate: true

points:
  batch_size: 128
  threads: 1 # these matrices are too small for a second thread to pay
  model:
    latent_dim: 5
    hidden: [128, 128, 128]
    encoder:
      _target_: rankwise.nets.mlp
      hidden: ${model.hidden}
      activation: relu
    generator:
      _target_: rankwise.nets.mlp
      hidden: ${model.hidden}
      activation: ${model.activation}
  small:
    steps: 600
    model:
      unroll_steps: 300
      autoencoder_steps: 800
      autoencoder_lr: 6e-3
      lr: 3e-3
  paper: # Appendix A.1 and §5.4.1. Four times the width, a quarter of the rate.
    steps: 16000
    batch_size: 256
    threads: null
    model:
      hidden: [512, 512, 512]
      activation: relu
      lr: 2.5e-4
      unroll_lr: 1.25e-3
      encoder:
        hidden: [1024, 512, 256, 128]

digits, images:
  batch_size: 64
  model:
    latent_dim: 32
    width: 16
    activation: relu
    lr: 2e-3
    unroll_steps: 400
    unroll_lr: 2e-3
    lambda2: 50
    encoder:
      _target_: rankwise.nets.conv_down
      width: ${model.width}
      activation: relu
    generator:
      _target_: rankwise.nets.conv_up
      width: ${model.width}
      activation: ${model.activation}
  small:
    steps: 400
    model:
      activation: silu
      unroll_steps: 0
      autoencoder_steps: 7000
      autoencoder_lr: 3e-3
      code_noise: 0.05
      lr: 5e-4
      lambda2: 20
      mmd_bandwidth: 2.7 # a kernel of width 1 sees nothing in this many dimensions
      latent_dim: 16 # about the rank that LWGAN finds
      encoder: {activation: silu, dense: 256}
      generator: {dense: 256}
  paper: # Eight times the width, an eighth of the rate.
    model:
      width: 128
      lr: 2.5e-4
      unroll_lr: 2.5e-4

digits:
  small:
    model:
      encoder: {stages: 2}
      generator: {stages: 2}
  paper: # Appendix A.2. The dissertation gives no budget for MNIST, so this is §5.4.1's.
    steps: 16000
    batch_size: 256
    model:
      latent_dim: 64
      mmd_bandwidth: 5.7 # √(d/2), untuned

images:
  model:
    refine: true
    encoder: {stages: null} # as many stages as it takes to reach about 4 × 4
    generator: {stages: null}
  small:
    evaluation:
      repeats: 2 # a refined sample takes a hundred times as long as a plain one
    model:
      autoencoder_steps: 3000 # the refiner makes better use of the time
  paper: # Appendix A.3. The dissertation gives no budget or rates; this is about 80 epochs.
    steps: 100000
    batch_size: 128
    log_every: 250
    checkpoint_seconds: 300
    model:
      latent_dim: 128
      # Karras et al.'s (2022) widths and dropout for FFHQ at 64 × 64. One GPU sees a sixteenth of
      # their images, so it has half their blocks, and Muon in place of Adam.
      refine_widths: [1, 2, 2, 2]
      refine_blocks: 2
      refine_patch: 1
      refine_dropout: 0.05
      refine_lr: 1e-3
      refine_updates: 1
      refine_levels: 24
      refine_strength: 1 # a network that has trained so long needs no help
      activation: leaky_relu
      mmd_bandwidth: 8
      encoder:
        activation: ${model.activation}
        instance_norm: true
      generator:
        activation: relu
        batch_norm: true
