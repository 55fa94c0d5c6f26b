"""A CNN that is small enough for its error to be proved."""
