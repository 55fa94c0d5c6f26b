"""The run folder's format: read, write, lock. Nothing here imports torch."""
