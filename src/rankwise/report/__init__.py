"""Views of a run's record: text and figures. Nothing here imports torch."""
