# The keys and their defaults are typed in src/rankwise/settings/, and in each model's folder.
defaults:
  - run_schema
  # `model` stays above `data` and `size`: Hydra reads this list from the bottom, and a model
  # picks its recipe by the data's domain and the size.
  - model: lwgan
  - data: s_curve
  - attack: none
  - size: small
  - loss: cross_entropy
  - optimizer: adam
  - scheduler: null
  - callbacks: null
  - logger: wandb
  - own_plugins
  - _self_
  # A file in the user's --config-dir. It comes last, so that it changes all of the above.
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # A run folder is written by rankwise alone, and only once its config has passed.
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
  sweep:
    dir: ${out}/.hydra/${oc.env:RANKWISE_LAUNCH,launch}
    subdir: .
  help:
    app_name: rankwise train
    template: |
      usage: rankwise train [-m] [KEY=VALUE ...]

      Train a model and measure it on held-out data. out=RUN alone resumes a run or a sweep, and
      repeat=RUN starts a new run with RUN's settings. Add --trust-code if it has code of its own.

        rankwise train data=swiss_roll model=lwgan model.latent_dim=10
        rankwise train data=mnist data.digit=1 out=runs/ones
        rankwise train data=two_spirals model=nn_5_10_2 attack=fgsm attack.epsilon=0.5
        rankwise train -m model.lambda3=0,0.001,0.01,0.1 seed=0,1,2

      Choices:
      ${rankwise_choices:}

      data=file needs data.path, and data=own or own_images needs data._target_.

      experiment=NAME reads experiment/NAME.yaml in the folder that --config-dir names.

      `--cfg job` prints a config without training, and `--hydra-help` lists Hydra's other flags.

      Every key below can be set on the command line:

      $CONFIG
