"""LWGAN: Equation 5.8 and Algorithm 1."""
