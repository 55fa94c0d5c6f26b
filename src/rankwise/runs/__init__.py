"""The life of one run: check, lock, resume, train, evaluate and track."""
