"""Losses for a classifier. Each takes, by name, what it needs of `OFFERED`."""

OFFERED = ("network", "x", "y", "attack", "progress")
"""The network in training mode; the clean batch and its labels; an `attacks.training.Attacker`;
and the share of the training that is done.
"""
