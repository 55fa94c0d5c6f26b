# @package _global_
# The published widths and budgets.
size: paper
