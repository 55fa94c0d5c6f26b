"""A table's rules in words. They name columns and quote no cell, since metrics are shared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rankwise.models.generative.tables.marginals import Form, is_binary, possible_cells
from rankwise.models.generative.tables.rules import Implication, Rules, Sum


def rules_in_words(rules: Rules, forms: Sequence[Form], names: list[str]) -> list[str]:
    """A line for each rule, without those that plainly follow from others."""
    labels = [*names, *(f"whether {name} is empty" for name in names)]
    tied = np.zeros((len(forms), len(forms)), bool)
    for rule in rules.sums:
        if all(is_binary(forms[j]) for j in rule.columns):
            tied[np.ix_(rule.columns, rule.columns)] = True
    implications = [each for each in rules.implications if not tied[each.cause, each.effect]]
    return [
        *(_sum_in_words(rule, forms, names) for rule in rules.sums),
        *_implications_in_words(implications, forms, labels, in_all_rows=True),
        *_orders_in_words(rules.orders, names),
        *_implications_in_words(implications, forms, labels, in_all_rows=False),
    ]


def fixes_all_rows(rule: Implication, forms: Sequence[Form]) -> bool:
    """Whether an implication covers every value that its cause can take."""
    possible = possible_cells(forms[rule.cause])
    return possible is not None and len(possible) == len(rule.when)


def _sum_in_words(rule: Sum, forms: Sequence[Form], names: list[str]) -> str:
    """Word a sum rule, as in `total = a + b`, `total ≥ a + b` or `Exactly one of a, b is set`."""
    if all(is_binary(forms[j]) for j in rule.columns) and (rule.weights == 1).all():
        how_many = {0: "At most one", 1: "Exactly one"}.get(round(rule.least))
        if how_many:
            return f"{how_many} of {', '.join(names[j] for j in sorted(rule.columns))} is set"
    weights = dict(sorted(zip(rule.columns.tolist(), rule.weights.tolist(), strict=True)))
    left, right = (
        [f"{abs(w):.0f} × " * (abs(w) != 1) + names[j] for j, w in weights.items() if w * sign > 0]
        for sign in (1, -1)
    )
    if rule.most == np.inf:
        return f"{left[0]} ≥ {' + '.join(right)}"
    if not rule.least <= 0 <= rule.most:
        constant = (rule.least + rule.most) / 2
        (right if constant > 0 else left).append(f"{abs(constant):.6g}")
    return " = ".join(" + ".join(side) or "0" for side in sorted((left, right), key=len))


def _orders_in_words(orders: np.ndarray, names: list[str]) -> Iterator[str]:
    """Yield a line such as `a ≤ b` or `a < b` for each order between two columns.

    It leaves out a ≤ c where there are a ≤ b and b ≤ c, and the orders of equal columns.
    """
    direct = np.zeros((len(names), len(names)), np.float32)
    direct[orders[:, 0], orders[:, 1]] = 1
    direct *= 1 - direct.T
    needed = (direct > 0) & (direct @ direct == 0)
    for low, high, strict in orders[needed[orders[:, 0], orders[:, 1]]]:
        yield f"{names[low]} {'<' if strict else '≤'} {names[high]}"


def _implications_in_words(
    rules: list[Implication], forms: Sequence[Form], labels: list[str], in_all_rows: bool
) -> Iterator[str]:
    """Yield a line such as `a fixes b, c` for each column whose value decides others.

    With `in_all_rows` these are the rules that cover all its values, and without it the rest, as
    `Some values of a fix b`. Of columns that fix each other, the first stands for all.
    """
    whole = {(rule.cause, rule.effect) for rule in rules if fixes_all_rows(rule, forms)}
    twins = {max(pair) for pair in whole if pair[::-1] in whole}
    effects = defaultdict(list)
    for cause, effect, *_ in rules:
        if cause in twins or ((cause, effect) in whole) != in_all_rows:
            continue
        if in_all_rows or not (effect in twins or (effect, cause) in whole):
            effects[cause].append(labels[effect])
    for cause, fixed in effects.items():
        subject = f"{labels[cause]} fixes" if in_all_rows else f"Some values of {labels[cause]} fix"
        yield f"{subject} {', '.join(fixed)}"
