"""What a search for fake ratings found: its figures, and the page for `detect`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from fastmc.attacks.findings import Findings, summary_notes
from fastmc.data.labels import as_labels, namer
from fastmc.data.ratings import Ratings
from fastmc.report.drawing import ABOVE, BLUE, GREY, ORANGE, PALE, RED, WHOLE_PAGE, canvas, shortened, styled
from fastmc.report.page import Page, check_ratings, rendered

_LISTED_USERS, _LISTED_ITEMS, _DRAWN_ITEMS, _LISTED_TARGETS = 25, 20, 12, 3
_CLOSEST_USERS = 5  # listed where none is flagged
_FALSE_ALARMS = 0.005  # the share of users that may be flagged in clean ratings


def detection_page(
    found: Findings, ratings: Ratings | None = None, *, titles: Any = None, names: Any = None, source: str | None = None
) -> Page:
    """What a fitted `AttackDetector` or `UMA` found. `titles` and `names` map items' and users' ids to text."""
    check_ratings(ratings)
    notes = summary_notes(found)
    users = found.users_
    if titles is not None:
        titles = as_labels(titles, "item", None if ratings is None else ratings.items.ids)
    flagged = users[users["flagged"]]
    listed = flagged[:_LISTED_USERS] if len(flagged) else users[users["judged"]][:_CLOSEST_USERS]
    targets = found.ratings_[found.ratings_["user"].isin(listed.index)]
    return rendered(
        "detection.html",
        found=found,
        ratings=ratings,
        source=source,
        title=namer(titles, "item"),
        name=namer(names, "user", users.index.to_numpy()),
        notes=[note.text for note in notes if not note.is_caution],
        cautions=[note.text for note in notes if note.is_caution],
        n_users=len(users),
        n_flagged=len(flagged),
        n_unjudged=int((~users["judged"]).sum()),
        is_faint=len(flagged) <= _FALSE_ALARMS * len(users),
        flagged_ratings=flagged["n_ratings"].sum() / users["n_ratings"].sum(),
        kinds=flagged["kind"].value_counts().to_dict() if "kind" in flagged else {},
        suspects=[(user, targets[targets["user"] == user.Index]) for user in listed.itertuples()],
        n_targets=_LISTED_TARGETS,
        items=found.items_[:_LISTED_ITEMS],
        scores=suspect_scores(found),
        evidence=suspect_evidence(found),
        shifts=target_shifts(found, titles, ratings) if len(found.items_) else None,
    )


@styled()
def suspect_scores(found: Findings) -> Figure:
    """How many users have each score."""
    figure, axes = canvas(WHOLE_PAGE, 2.4)
    users = found.users_
    edges = np.linspace(min(0, users["score"].min()), max(1, users["score"].max()), 41)
    parts = _parts(users)
    scores = [users["score"].to_numpy()[among] for among, _ in parts.values()]
    axes.hist(scores, edges, stacked=True, color=[colour for _, colour in parts.values()], label=[*parts], rwidth=0.9)
    axes.set(yscale="log", xlabel="Score", ylabel="Accounts", xlim=edges[[0, -1]], ylim=(0.7, 1.5 * len(users) + 10))
    axes.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    axes.legend(**ABOVE)
    return figure


@styled()
def suspect_evidence(found: Findings) -> Figure:
    """For each kind of evidence, how the flagged users and the others are spread."""
    users = found.users_
    evidence = users.drop(columns="score").select_dtypes("number").replace([np.inf, -np.inf], np.nan)
    evidence = evidence.loc[:, (evidence.max() - evidence.min() > 0.01) | (evidence.columns == "n_ratings")]
    n_columns = min(len(evidence.columns), 3 if len(evidence.columns) in (5, 6) else 4)
    n_rows = -(-len(evidence.columns) // n_columns)
    figure = Figure((WHOLE_PAGE, 0.3 + 1.6 * n_rows), layout="constrained")
    flagged = users["flagged"].to_numpy()
    for place, (name, column) in enumerate(evidence.items(), 1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        values = column.to_numpy(np.float64)
        parts = {"Others": (values[~flagged], GREY), "Flagged": (values[flagged], RED)}
        edges = _bin_edges([part for part, _ in parts.values()], counts=name == "n_ratings")
        for label, (part, colour) in parts.items():
            if (heights := np.histogram(part.clip(edges[0], edges[-1]), edges)[0]).any():
                axes.stairs(heights / heights.max(), edges, fill=True, color=colour, alpha=0.55, label=label)
        axes.set(title=found.evidence_titles_.get(str(name), str(name).replace("_", " ").capitalize()), yticks=[])
        axes.spines["left"].set_visible(False)
        if name == "n_ratings":
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if edges[-1] < 1000 * edges[0] else (1,)))
            axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return figure


@styled()
def target_shifts(found: Findings, titles: Any = None, ratings: Ratings | None = None) -> Figure:
    """The mean rating of the most attacked items, with the flagged users and without them.

    With `ratings`, the axis spans their whole scale, so that a small shift looks small.
    """
    check_ratings(ratings)
    items = found.items_[:_DRAWN_ITEMS]
    title = namer(titles, "item", None if ratings is None else ratings.items.ids)
    figure, axes = canvas(WHOLE_PAGE, 1 + 0.27 * max(len(items), 1))
    places = np.arange(len(items))
    axes.hlines(places, items["clean_mean"], items["mean"], color=PALE, linewidth=3)
    axes.plot(items["clean_mean"], places, "o", color=BLUE, label="Without the flagged accounts")
    axes.plot(items["mean"], places, "o", color=RED, label="With them")
    axes.set_yticks(places, [shortened(title(item), 44) for item in items.index])
    if ratings is not None:
        low, high = map(float, ratings.values[[0, -1]])
        axes.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))
    axes.set(xlabel="Mean rating", ylim=(max(len(items), 1) - 0.5, -0.5))
    axes.legend(**ABOVE)
    return figure


def _parts(users: pd.DataFrame) -> dict[str, tuple[np.ndarray, str]]:
    """The users of each verdict that occurs, and its colour."""
    flagged, judged = users["flagged"].to_numpy(), users["judged"].to_numpy()
    parts = {"Flagged": (flagged, RED), "Not judged": (~judged, ORANGE), "Not flagged": (judged & ~flagged, GREY)}
    return {label: part for label, part in parts.items() if part[0].any()}


def _bin_edges(parts: list[np.ndarray], counts: bool) -> np.ndarray:
    """Bins that hold the bulk of each part. Counts get whole, widening ones."""
    ends = np.concatenate([np.nanquantile(part, (0.01, 0.99)) for part in parts if np.isfinite(part).any()])
    low, high = ends.min(), ends.max()
    if counts:
        return np.unique(np.geomspace(int(low), int(high) + 1, 25).round())
    return np.linspace(low, high if high > low else low + 1, 31)
