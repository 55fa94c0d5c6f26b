"""`model.refine`: the code fixes what is in a picture, and noise supplies its detail."""
