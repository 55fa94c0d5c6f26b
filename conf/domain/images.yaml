# Images of any size, grey or in colour.
