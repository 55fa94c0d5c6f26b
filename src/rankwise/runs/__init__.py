"""One run: from a config to objects, a trained model and its record."""
