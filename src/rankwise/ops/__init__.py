"""Numerical building blocks that belong to no model: operator norms, MMD, PCA and precision."""
