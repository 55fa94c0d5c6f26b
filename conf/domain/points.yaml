# Low-dimensional points. A data set names its domain, and models pick their preset by it.
