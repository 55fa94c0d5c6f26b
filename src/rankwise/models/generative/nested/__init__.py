"""The nested LWGAN behind `rankwise dimension`, and the rule that reads its dimension."""
