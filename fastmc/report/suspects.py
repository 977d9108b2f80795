"""What a search for fake ratings found: the figures and the page of `detect`."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from fastmc._typing import Array
from fastmc.attacks.changes import count_changes
from fastmc.attacks.findings import Findings, summary_notes
from fastmc.data.labels import as_labels, namer
from fastmc.data.ratings import Ratings
from fastmc.report.drawing import (
    BLUE,
    GREY,
    LEGEND_ABOVE,
    LIGHT_GREY,
    ORANGE,
    RED,
    WHOLE_PAGE,
    new_figure,
    shortened,
    styled,
)
from fastmc.report.page import Page, check_ratings, render_page

# These keep the page short. The command's tables hold the rest.
_MAX_LISTED_USERS = 25
_MAX_LISTED_ITEMS = 20
_MAX_LISTED_CHANGES = 5  # of each kind
_MAX_DRAWN_ITEMS = 12
_MAX_TARGETS_PER_USER = 3
_N_CLOSEST_USERS = 5  # listed if nobody is flagged
_NOTABLE_SCORE = 0.1  # from here on, an account that could not be judged may be among them

_FALSE_ALARM_RATE = 0.005  # clean ratings can have up to this share of flagged users
_MIN_EVIDENCE_RANGE = 0.01  # evidence that varies less among the users gets no histogram
_N_SCORE_BINS = 40
_N_EVIDENCE_BINS = 30
_N_COUNT_BINS = 24


def detection_page(
    found: Findings,
    ratings: Ratings | None = None,
    *,
    titles: Any = None,
    names: Any = None,
    since: Any = None,
    source: str | None = None,
) -> Page:
    """Make a page that shows the suspect users, the evidence, and the items under attack.

    Parameters
    ----------
    found : AttackDetector or UMA
        A fitted detector.
    ratings : Ratings, optional
        The ratings. The page then ends with their summary.
    titles : mapping or pandas.Series, optional
        The title of each item, by id.
    names : mapping or pandas.Series, optional
        The name of each user, by id.
    since : AttackDetector, UMA or pandas.DataFrame, optional
        An earlier result, as for `changes`. The page then shows which flags have changed.
    source : str or path-like, optional
        A name for the data. Of a path, the page shows only the last part.

    Returns
    -------
    Page
        The page, not yet saved.
    """
    check_ratings(ratings)
    notes = summary_notes(found)
    users = found.users_
    flagged_users = users[users["flagged"]]
    if titles is not None:
        titles = as_labels(titles, "item", None if ratings is None else ratings.items.ids)
    changes = None if since is None else found.changes(since)
    return render_page(
        "detection.html",
        detector=found,
        ratings=ratings,
        source=source,
        title=namer(titles, "item"),
        name=namer(names, "user", users.index.to_numpy()),
        notes=[note.text for note in notes if not note.is_caution],
        cautions=[note.text for note in notes if note.is_caution],
        n_users=len(users),
        n_flagged=len(flagged_users),
        n_unjudged=int((~users["judged"]).sum()),
        may_be_false_alarms=len(flagged_users) <= _FALSE_ALARM_RATE * len(users),
        flagged_ratings_share=flagged_users["n_ratings"].sum() / users["n_ratings"].sum(),
        kind_counts=flagged_users["kind"].value_counts().to_dict() if "kind" in flagged_users else {},
        n_fake_accounts=int(users["fake_account"].sum()) if "fake_account" in users else None,
        change_counts=None if changes is None else count_changes(changes),
        changes=[] if changes is None else list(changes.groupby("change").head(_MAX_LISTED_CHANGES).itertuples()),
        suspects=_listed_suspects(found),
        max_targets=_MAX_TARGETS_PER_USER,
        items=found.items_.head(_MAX_LISTED_ITEMS),
        scores_figure=suspect_scores(found),
        evidence_figure=suspect_evidence(found),
        shifts_figure=target_shifts(found, titles, ratings) if len(found.items_) else None,
    )


@styled()
def suspect_scores(found: Findings) -> Figure:
    """Draw a histogram of the users' scores, coloured by verdict.

    Parameters
    ----------
    found : AttackDetector or UMA
        A fitted detector.

    Returns
    -------
    matplotlib.figure.Figure
    """
    scores = found.users_["score"].to_numpy()
    flagged = found.users_["flagged"].to_numpy()
    judged = found.users_["judged"].to_numpy()
    verdicts = [("Flagged", flagged, RED), ("Not judged", ~judged, ORANGE), ("Not flagged", judged & ~flagged, GREY)]
    verdicts = [(label, mask, colour) for label, mask, colour in verdicts if mask.any()]
    labels, masks, colours = zip(*verdicts, strict=True)
    edges = np.linspace(min(0, scores.min()), max(1, scores.max()), _N_SCORE_BINS + 1)

    figure, axes = new_figure(WHOLE_PAGE, 2.4)
    axes.hist([scores[mask] for mask in masks], edges, stacked=True, color=colours, label=labels, rwidth=0.9)
    axes.set(yscale="log", xlabel="Score", ylabel="Accounts", xlim=edges[[0, -1]], ylim=(0.7, 1.5 * len(scores) + 10))
    _label_with_whole_numbers(axes.yaxis)
    axes.legend(**LEGEND_ABOVE)
    return figure


@styled()
def suspect_evidence(found: Findings) -> Figure:
    """Draw, for each kind of evidence, a histogram of the flagged users and one of the others.

    Parameters
    ----------
    found : AttackDetector or UMA
        A fitted detector.

    Returns
    -------
    matplotlib.figure.Figure
    """
    evidence = _varying_evidence(found)
    flagged = found.users_["flagged"].to_numpy()
    n_plots = len(evidence.columns)
    n_rows = math.ceil(n_plots / 4)
    n_columns = math.ceil(n_plots / n_rows)

    figure = Figure((WHOLE_PAGE, 0.3 + 1.6 * n_rows), layout="constrained")
    for position, name in enumerate(evidence.columns, 1):
        axes = figure.add_subplot(n_rows, n_columns, position)
        _draw_histograms(axes, evidence[name].to_numpy(np.float64), flagged, are_counts=name == "n_ratings")
        axes.set(title=found.evidence_titles_[name], yticks=[])
        axes.spines["left"].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return figure


@styled()
def target_shifts(found: Findings, titles: Any = None, ratings: Ratings | None = None) -> Figure:
    """Draw the mean rating of the most attacked items, before and after cleaning.

    Parameters
    ----------
    found : AttackDetector or UMA
        A fitted detector.
    titles : mapping or pandas.Series, optional
        The title of each item, by id.
    ratings : Ratings, optional
        The ratings. The axis then spans their whole scale, so that a small shift looks small.

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_ratings(ratings)
    items = found.items_.head(_MAX_DRAWN_ITEMS)
    title_of = namer(titles, "item", None if ratings is None else ratings.items.ids)
    positions = np.arange(len(items))
    n_lines = max(len(items), 1)

    figure, axes = new_figure(WHOLE_PAGE, 1 + 0.27 * n_lines)
    axes.hlines(positions, items["clean_mean"], items["mean"], color=LIGHT_GREY, linewidth=3)
    axes.plot(items["clean_mean"], positions, "o", color=BLUE, label="After cleaning")
    axes.plot(items["mean"], positions, "o", color=RED, label="As rated")
    axes.set_yticks(positions, [shortened(title_of(item), 44) for item in items.index])
    if ratings is not None:
        lowest = float(ratings.values[0])
        highest = float(ratings.values[-1])
        margin = 0.02 * (highest - lowest)
        axes.set_xlim(lowest - margin, highest + margin)
    axes.set(xlabel="Mean rating", ylim=(n_lines - 0.5, -0.5))
    axes.legend(**LEGEND_ABOVE)
    return figure


def _listed_suspects(found: Findings) -> list[tuple[Any, pd.DataFrame]]:
    """The rows of the users that the page lists, each with that user's suspect ratings."""
    users = found.users_
    if users["flagged"].any():
        listed = users[users["flagged"]].head(_MAX_LISTED_USERS)
    else:
        listed = users[users["judged"] | (users["score"] > _NOTABLE_SCORE)].head(_N_CLOSEST_USERS)
    suspect_ratings = found.ratings_[found.ratings_["user"].isin(listed.index)]
    return [(user, suspect_ratings[suspect_ratings["user"] == user.Index]) for user in listed.itertuples()]


def _varying_evidence(found: Findings) -> pd.DataFrame:
    """The columns of evidence that are worth a histogram. The number of ratings always is."""
    evidence = found.users_[list(found.evidence_titles_)].replace([np.inf, -np.inf], np.nan)
    varies = evidence.max() - evidence.min() > _MIN_EVIDENCE_RANGE
    return evidence.loc[:, varies | (evidence.columns == "n_ratings")]


def _draw_histograms(axes: Any, values: Array, flagged: Array, are_counts: bool) -> None:
    """Each histogram is scaled to the same height, since the flagged users are few."""
    low, high = _central_range([values[~flagged], values[flagged]])
    if are_counts:
        edges = np.unique(np.geomspace(int(low), int(high) + 1, _N_COUNT_BINS + 1).round())
    else:
        edges = np.linspace(low, high if high > low else low + 1, _N_EVIDENCE_BINS + 1)
    for label, mask, colour in ("Others", ~flagged, GREY), ("Flagged", flagged, RED):
        heights, _ = np.histogram(values[mask].clip(edges[0], edges[-1]), edges)
        if heights.any():
            axes.stairs(heights / heights.max(), edges, fill=True, color=colour, alpha=0.55, label=label)
    if are_counts:
        axes.set_xscale("log")
        has_room_for_threes = edges[-1] < 1000 * edges[0]
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if has_room_for_threes else (1,)))
        _label_with_whole_numbers(axes.xaxis)


def _central_range(samples: list[Array]) -> tuple[float, float]:
    """The range that holds the central 98% of each sample."""
    quantiles = [np.nanquantile(sample, (0.01, 0.99)) for sample in samples if np.isfinite(sample).any()]
    return np.min(quantiles), np.max(quantiles)


def _label_with_whole_numbers(log_axis: Any) -> None:
    log_axis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
