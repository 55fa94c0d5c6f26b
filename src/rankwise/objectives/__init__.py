"""Losses as pure functions of networks, a batch, noise and weights."""
