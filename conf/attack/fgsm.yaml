defaults:
  - fgsm_schema
