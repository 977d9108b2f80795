"""What was read, in words."""

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.values import describe_counts


def summary_of(cells: RatingCells, value_counts: Array, origin: str) -> str:
    """`origin` describes the file and the columns. An empty one is left out."""
    what = "pairs of implicit data" if cells.is_implicit else "ratings"
    lines = [f"{cells.by_user.n_cells:,} {what} by {len(cells.users):,} users of {len(cells.items):,} items"]
    if origin:
        lines.append(f"read {origin}")
    if codes := str(cells.meaning):
        lines.append(f"codes: {codes}")
    lines.append(f"{'counts' if cells.is_implicit else 'values'}: {describe_counts(cells.values, value_counts)}")
    if cells.n_repeated:
        fate = "added to the count" if cells.is_implicit else "replaced by a later rating"
        lines.append(f"{cells.n_repeated:,} {fate} of the same pair")
    if cells.n_empty:
        lines.append(f"{cells.n_empty:,} {'zero, ' if cells.is_implicit else ''}empty or missing, left out")
    return "\n".join(lines)
