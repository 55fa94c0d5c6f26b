"""Intrinsic dimension: how many numbers it takes to place a sample among data like it.

Arrays go in and a result comes out. Nothing is trained, and nothing here imports torch. The public
face is `rankwise.IntrinsicDimension`. In the order of the work:

- `estimator` is that class, and `dataset` estimates a prepared data set, its classes and its rows.
- `estimate` does so for one array, and returns a `result.DimensionEstimate`.
- `representations` gives the coordinates in which the data is measured, from `axes`.
- `gaps` and `growth` are the two measurements, on the distances of `neighbours`.
- `rule` decides from them, and `grade` says how far to trust that.
- `classical` has three well-known estimators as a cross-check.
"""
