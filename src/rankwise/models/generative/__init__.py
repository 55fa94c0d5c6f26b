"""What the generative models share. Each subfolder is one of them."""
