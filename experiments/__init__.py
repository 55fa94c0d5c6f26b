"""The grids and published values of `rankwise reproduce`, installed as `rankwise.experiments`."""
