"""The detector's verdicts in plain words."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.findings import NOTHING_FOUND, ItemMeans, Note, Suspects, worded
from fastmc.attacks.posterior import Verdicts
from fastmc.attacks.signals.bursts import Bursts
from fastmc.attacks.signals.rings import Rings
from fastmc.data.ratings import Ratings

FABRICATED, RING, BURST = range(3)

_CLEAR = 1.0  # evidence worth a mention, in nats
_NOTABLE_SHARE = 0.03
_TRAITS = np.array(
    [
        "its ratings look made up",
        "its items do not go together as real users' do",
        "its ratings show no taste of their own",
        "its items do not go together as real users' do, and its ratings show no taste of their own",
    ],
    object,
)


def reasons(
    ratings: Ratings,
    causes: Array,
    judged: Array,
    leads: Suspects,
    means: ItemMeans,
    choice: Array,
    taste: Array,
    rings: tuple[Rings, Rings],
    bursts: Bursts,
) -> tuple[Array, Array]:
    """A reason for each user. `leads` has the most suspect rating of each flagged user who has any."""
    texts = np.array(["not judged: a fake profile of this length would not stand out here", NOTHING_FOUND], object)
    texts = texts[judged.astype(np.intp)]

    fakes = causes == FABRICATED
    texts[fakes] = "fabricated profile: " + _TRAITS[(choice[fakes] > _CLEAR) + 2 * (taste[fakes] > _CLEAR)]

    members = np.flatnonzero(causes == RING)
    pushes = rings[0].chances[members] >= rings[1].chances[members]
    sizes = np.where(pushes, rings[0].sizes[members], rings[1].sizes[members])
    verbs = np.where(pushes, "praise", "run down")
    texts[members] = worded("ring: one of ", sizes, " accounts that ", verbs, " the same items, almost without dissent")

    struck = causes == BURST
    sizes, surest_last = np.zeros(len(causes), np.int64), np.argsort(bursts.suspects.scores, kind="stable")
    sizes[bursts.suspects.users[surest_last]] = bursts.sizes[surest_last]
    texts[struck] = worded("burst: one of ", sizes[struck], " accounts that gave an item the same extreme in a rush")

    short = texts.copy()
    openings = np.where(causes[leads.users] == FABRICATED, "; its likeliest target is item ", "; see item ")
    texts[leads.users] += worded(openings, ratings.items.ids[leads.items], ", rated ", ratings.values[leads.codes])
    compared = leads.take(np.isfinite(means.clean[leads.items]))
    texts[compared.users] += worded(" where others average ", means.clean[compared.items])
    return texts, short


def notes(causes: Array, verdicts: Verdicts, bursts: Bursts, time_error: str) -> list[Note]:
    """For the summary: what was found, and which evidence these ratings could not give."""
    counts = np.bincount(causes[causes >= 0], minlength=3)
    lines = [f"fabricated profiles: {counts[FABRICATED]:,}; in rings: {counts[RING]:,}; in bursts: {counts[BURST]:,}"]
    if verdicts.honest_share > _NOTABLE_SHARE:
        lines.append(
            f"About {verdicts.honest_share:.0%} of the longer profiles look picked by lot, but rate as real users do. "
            "Fakes can hide among them."
        )
    elif not verdicts.judged.any():
        lines.append("The choice of items tells nothing here: few users' items go together more than by chance.")
    notes = [Note("kinds", lines[0]), *(Note("choice", line, True) for line in lines[1:])]
    if bursts.unavailable:
        notes.append(Note("no_times", f"Bursts were not looked for. {bursts.unavailable}", True, time_error))
    if bursts.n_stray_times:
        text = f"Times far from all others, repaired or left out in the search for bursts: {bursts.n_stray_times:,}"
        notes.append(Note("stray_times", text))
    return notes
