"""A classifier that was trained elsewhere. Its run takes no steps, and only measures it."""
