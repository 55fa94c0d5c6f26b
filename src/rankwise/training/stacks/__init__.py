"""Many jobs as one vectorised model, through the objectives that a single run uses."""
