"""The Wasserstein autoencoder, Equation 2.5."""
