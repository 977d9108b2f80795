"""Weighted draws without repeats, from a Fenwick tree of whole-number weights."""

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel


@kernel
def plant_tree(weights: Array, tree: Array) -> None:
    """Fill `tree`, which is int64 zeros and a power of two longer than `weights`. Its node 0 gets their sum."""
    for node in range(1, len(tree)):
        if node <= len(weights):
            tree[node] += weights[node - 1]
            tree[0] += weights[node - 1]
        parent = node + (node & -node)
        if parent < len(tree):
            tree[parent] += tree[node]


@kernel
def draw_distinct(indptr: Array, lots: Array, weights: Array, tree: Array, drawn: Array) -> None:
    """Fill each row of `drawn` with distinct columns, by weight. Entries that are not −1 stay, and come first.

    `lots` are uniform on [0, 1), one a cell. The columns of positive weight must suffice for each row. `tree` ends
    as it began.
    """
    for row in range(len(indptr) - 1):
        left = tree[0]
        for cell in range(indptr[row], indptr[row + 1]):
            if drawn[cell] < 0:
                drawn[cell] = _find(tree, min(int(lots[cell] * left), left - 1))
            _add(tree, drawn[cell], -weights[drawn[cell]])
            left -= weights[drawn[cell]]
        for cell in range(indptr[row], indptr[row + 1]):
            _add(tree, drawn[cell], weights[drawn[cell]])


@inlined
def _add(tree: Array, column: int, weight: int) -> None:
    node = column + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@inlined
def _find(tree: Array, place: int) -> int:
    """The column whose stretch of the summed weights holds `place`."""
    node, step = 0, len(tree) // 2
    while step:
        if tree[node + step] <= place:
            node += step
            place -= tree[node]
        step //= 2
    return node
