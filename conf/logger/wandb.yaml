name: wandb
project: ${oc.env:WANDB_PROJECT,rankwise}
entity: null
tags: []
mode: ${oc.env:WANDB_MODE,auto}
