"""LWGAN runs."""
