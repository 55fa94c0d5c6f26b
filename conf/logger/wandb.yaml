defaults:
  - wandb_schema
