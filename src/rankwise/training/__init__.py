"""LightningModules, kept thin: they step objectives and log."""
