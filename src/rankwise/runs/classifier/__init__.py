"""Classifier runs."""
