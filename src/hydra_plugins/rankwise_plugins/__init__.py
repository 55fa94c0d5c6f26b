"""Entry points for Hydra, which imports them at every start: keep them light."""
