"""iWGAN: LWGAN with A fixed at the identity."""
