"""Connected components of a graph whose edges come a block at a time.

`parents` holds a forest over the nodes. At first each node is its own parent, and a parent is never a later node.
"""

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel


@kernel
def join_nodes(starts: Array, stops: Array, parents: Array) -> None:
    """Join the trees at the two ends of each edge. A tree's root is its first node."""
    for edge in range(len(starts)):
        first = _root(parents, starts[edge])
        second = _root(parents, stops[edge])
        parents[max(first, second)] = min(first, second)


@kernel
def number_components(parents: Array, out: Array) -> None:
    """Give each node the number of its tree. The trees are numbered in the order of their roots."""
    n_components = 0
    for node in range(len(parents)):
        if parents[node] == node:
            out[node] = n_components
            n_components += 1
        else:
            out[node] = out[parents[node]]


@inlined
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]  # halves the path for the next search
        node = parents[node]
    return node
