"""The typed configs, as plain dataclasses. Nothing here imports Hydra or torch."""
