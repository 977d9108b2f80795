"""What `cluster` prints of the users' opinions: their main axes, and the clusters' votes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import fastmc
from fastmc.cli.output import Output

if TYPE_CHECKING:
    import pandas as pd

_N_ITEMS = 5
_N_ITEMS_AT_END = 2
_MAX_CLUSTERS_SHOWN = 10  # each takes a line for each item

TitleOf = Callable[[Any], str]


def show_axes(model: "fastmc.CDMC", title_of: TitleOf, output: Output) -> None:
    """The axes are printed where no real groups describe the users better."""
    axes = model.main_axes(_N_ITEMS_AT_END)
    output.record(main_axes=axes)
    if model.has_real_groups_:
        return
    for axis, rows in axes.groupby("axis"):
        meaning = "; only how much a user likes everything" if rows["is_generosity"].any() else ""
        output.show(f"\nAxis {axis}: {rows['share'].max():.0%} of the differences between users{meaning}")
        for row in rows.itertuples():
            rates = f"{row.like_rate:.0%} against {row.other_end_like_rate:.0%}"
            output.show(f"  the {row.end} end likes: {title_of(row.item)} ({rates})")


def show_votes(model: "fastmc.CDMC", title_of: TitleOf, output: Output) -> None:
    divisive_items = model.divisive_items(_N_ITEMS)
    consensus_items = model.consensus_items(_N_ITEMS)
    output.record(divisive_items=divisive_items, consensus_items=consensus_items)
    clusters = list(model.cluster_sizes().query("size > 0").index[:_MAX_CLUSTERS_SHOWN])
    subject = "the clusters" if len(clusters) > 1 else "the users"
    for heading, items in (f"What divides {subject}", divisive_items), (f"What {subject} agree on", consensus_items):
        output.show(f"\n{heading}" if len(items) else f"\n{heading}: no item, as far as the ratings show")
        _show_shares(items, clusters, title_of, output)


def _show_shares(items: "pd.DataFrame", clusters: list[int], title_of: TitleOf, output: Output) -> None:
    answers = ["agree", "disagree"]
    if (items.filter(like="pass_") > 0).any(axis=None):
        answers.append("pass")
    for row in items.to_dict("records"):
        output.show(f"  {row['rank']}. {title_of(row['item'])}")
        for cluster in clusters:
            n_votes = row[f"votes_{cluster}"]
            shares = ", ".join(f"{row[f'{answer}_{cluster}']:.0%} {answer}" for answer in answers)
            subject = f"cluster {cluster}: " if len(clusters) > 1 else ""
            output.show(f"       {subject}{shares}, of {n_votes:,}" if n_votes else f"       {subject}no votes")
