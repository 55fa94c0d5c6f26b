"""WGAN, Equation 2.4, with the gradient penalty or weight clipping."""
