"""Weighted sampling without replacement, from a Fenwick tree of integer weights."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel


def fenwick_tree(weights: Array) -> Array:
    """The tree for `draw_distinct`. Its length is a power of two, and its node 0 holds the sum of all weights."""
    tree = np.zeros(1 << len(weights).bit_length(), np.int64)
    _fill_tree(weights, tree)
    return tree


@kernel
def _fill_tree(weights: Array, tree: Array) -> None:
    for node in range(1, len(tree)):
        if node <= len(weights):
            tree[node] += weights[node - 1]
            tree[0] += weights[node - 1]
        parent = node + (node & -node)
        if parent < len(tree):
            tree[parent] += tree[node]


@kernel
def draw_distinct(indptr: Array, uniforms: Array, weights: Array, tree: Array, columns: Array) -> None:
    """Replace each −1 in `columns` by a column that is drawn by weight, and is not yet in its row.

    Other entries stay, and must come first in their row. `uniforms` holds a number in [0, 1) for each cell. There
    must be enough columns of positive weight for the longest row. `tree` is restored after each row.
    """
    for row in range(len(indptr) - 1):
        remaining = tree[0]
        for cell in range(indptr[row], indptr[row + 1]):
            if columns[cell] < 0:
                columns[cell] = _search(tree, min(int(uniforms[cell] * remaining), remaining - 1))
            _add(tree, columns[cell], -weights[columns[cell]])
            remaining -= weights[columns[cell]]
        for cell in range(indptr[row], indptr[row + 1]):
            _add(tree, columns[cell], weights[columns[cell]])


@inlined
def _add(tree: Array, column: int, weight: int) -> None:
    node = column + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@inlined
def _search(tree: Array, position: int) -> int:
    """The first column at which the cumulative weight exceeds `position`."""
    node = 0
    step = len(tree) // 2
    while step:
        if tree[node + step] <= position:
            node += step
            position -= tree[node]
        step //= 2
    return node
