"""A decision tree that finds, for a new row, a training row like it: its donor."""

from typing import Any

import numpy as np

FEWEST_DONORS = 10

Tree = dict[str, np.ndarray]


def fit_tree(x: np.ndarray, y: np.ndarray, categories: bool) -> tuple[Tree, np.ndarray]:
    """Fit a decision tree from `x` to `y`, whose leaves group similar training rows.

    Returns the tree as plain arrays, and the order of the training rows that `draw_donors` indexes.
    """
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind: Any = DecisionTreeClassifier if categories else DecisionTreeRegressor
    criterion = "entropy" if categories else "squared_error"
    rows = max(FEWEST_DONORS, round(len(x) ** 0.5 / 4))
    found = kind(criterion=criterion, min_samples_leaf=rows, random_state=0).fit(x, y).tree_
    tree = {
        "children": np.stack([found.children_left, found.children_right], axis=1),
        "feature": found.feature.copy(),
        "threshold": found.threshold.copy(),
    }
    leaves = _leaves(tree, x)
    order = np.lexsort((y, leaves))  # so that the order of the table's rows is not kept
    return tree | {"starts": np.searchsorted(leaves[order], np.arange(found.node_count + 1))}, order


def draw_donors(tree: Tree, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of `x`, draw the index of a random training row in the same leaf."""
    leaves = _leaves(tree, x)
    return rng.integers(tree["starts"][leaves], tree["starts"][leaves + 1])


def _leaves(tree: Tree, x: np.ndarray) -> np.ndarray:
    """The leaf of the tree that each row of `x` falls in."""
    nodes, x = np.zeros(len(x), np.int64), x.astype(np.float32)
    for _ in tree["feature"]:  # no path is longer than that
        if not len(rows := np.flatnonzero(tree["children"][nodes, 0] >= 0)):
            break
        at = nodes[rows]
        right = x[rows, tree["feature"][at]] > tree["threshold"][at]
        nodes[rows] = tree["children"][at, right.astype(np.int64)]
    return nodes
