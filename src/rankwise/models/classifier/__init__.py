"""Chapter 4's classifiers, and what all classifiers share."""
