"""The typed configs that belong to no model. Nothing here imports Hydra or torch."""
