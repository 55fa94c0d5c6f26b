"""Finding and judging an intrinsic dimension."""
