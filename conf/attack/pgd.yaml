defaults:
  - pgd_schema
