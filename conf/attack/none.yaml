defaults:
  - none_schema
