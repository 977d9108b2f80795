"""Kinds of attack that were written after the detector, and share no code with `simulate_attack`.

Each kind is a function that returns the fillers of one account, as a series of ratings by item.
"""

import numpy as np
import pandas as pd

from fastmc import Attack, Ratings


class Site:
    """What an attacker can see of the real ratings."""

    def __init__(self, rows):
        self.rows = rows = rows.astype({"rating": float})
        self.random = np.random.default_rng(0)
        self.profiles = {user: group.set_index("item").rating for user, group in rows.groupby("user")}
        self.users = np.array(list(self.profiles))
        self.longest_users = rows.user.value_counts().index[:50]
        self.raters = rows.groupby("item").user.agg(list)
        self.items = rows.groupby("item").rating.agg(["size", "mean"])
        self.values = np.sort(rows.rating.unique())

    def attacked(self, kind, direction, seed, n_accounts=90, per_target=30):
        """Each account rates at about the times of a real user, so the attack is spread over the whole period."""
        fillers_of, steps_from_end, n_own_targets = KINDS[kind]
        self.random = np.random.default_rng(seed)
        is_push = direction == "push"
        is_eligible = (self.items["size"] >= 20) & ((self.items["mean"] < self.rows.rating.mean()) == is_push)
        targets = self.pick(is_eligible.to_numpy(float), n_accounts * n_own_targets // per_target)
        target_rating = self.values[-1 - steps_from_end if is_push else steps_from_end]

        fakes = []
        ids = self.users.max() + 1 + np.arange(n_accounts)
        for number, user in enumerate(ids):
            own = self.random.choice(targets, n_own_targets) if n_own_targets > 1 else [targets[number // per_target]]
            fakes.append(self._rows_of(user, pd.concat([pd.Series(target_rating, own), fillers_of(self)])))
        return Attack(Ratings.from_frame(pd.concat([self.rows, *fakes])), pd.DataFrame({"attack": kind}, ids))

    def _rows_of(self, user, profile):
        profile = profile[~profile.index.duplicated()]
        rows = pd.DataFrame({"user": user, "item": profile.index, "rating": profile.to_numpy()})
        if "time" in self.rows:
            times = self.rows.time[self.rows.user == self.random.choice(self.users)]
            rows["time"] = self.random.choice(times, len(rows)) + self.random.integers(3600, size=len(rows))
        return rows

    def profile(self, users=None):
        return self.profiles[self.random.choice(self.users if users is None else users)]

    def pick(self, weights, length=None):
        """Distinct items, by default as many as a real user has."""
        length = min(length or len(self.profile()), np.count_nonzero(weights))
        return self.random.choice(self.items.index, length, replace=False, p=weights / np.sum(weights))

    def rate(self, items, shift=0.0, noise=0.2):
        """Around the items' means. The shift and the noise are shares of the scale."""
        draws = self.items["mean"][items] + np.ptp(self.values) * self.random.normal(shift, noise, len(items))
        return pd.Series(self.values[np.abs(draws.to_numpy()[:, None] - self.values).argmin(axis=1)], items)


def _spliced(site):
    """Halves of two real profiles."""
    return pd.concat([site.profile().sample(frac=0.5, random_state=site.random) for _ in range(2)])


def _shuffled(site):
    """A real profile whose ratings have changed places."""
    profile = site.profile()
    return pd.Series(site.random.permutation(profile), profile.index)


def _power_user(site):
    """A part of one of the fifty longest profiles."""
    return site.profile(site.longest_users).sample(frac=0.2, random_state=site.random)


def _random_walk(site):
    """Items that the fans of one item rated, with a bias of its own and plausible ratings."""
    raters = site.raters[site.pick(site.items["size"], 1)[0]]
    items = [site.random.choice(site.profile(raters).index) for _ in range(len(site.profile()))]
    return site.rate(np.unique(items), shift=site.random.normal(0, 0.1))


def _constant(site):
    return pd.Series(site.values[len(site.values) // 2], site.pick(site.items["size"]))


def _niche(site):
    return site.rate(site.pick(1 / site.items["size"]))


def _bestsellers(site):
    return site.rate(site.pick(site.items["size"] ** 3.0, 25), noise=0.05)


def _generous(site):
    return site.rate(site.pick(site.items["size"]), shift=0.25)


def _reverse_bandwagon(site):
    worst = site.items.query("size >= 10")["mean"].nsmallest(40).index
    return pd.concat(
        [pd.Series(site.values[0], site.random.choice(worst, 5)), site.rate(site.pick(site.items["size"]))]
    )


def _three_reviews(site):
    return site.rate(site.pick(site.items["size"], 2))


def _long(site):
    return site.rate(site.pick(site.items["size"] ** 0.5, 300))


def _camouflaged(site):
    return site.rate(site.pick(site.items["size"]))


# For each kind: its fillers, the steps from its target's rating to the end of the scale, and each account's targets.
KINDS = {
    "spliced": (_spliced, 0, 1),
    "shuffled": (_shuffled, 0, 1),
    "power user": (_power_user, 0, 1),
    "random walk": (_random_walk, 0, 1),
    "constant": (_constant, 0, 1),
    "niche": (_niche, 0, 1),
    "bestsellers": (_bestsellers, 0, 1),
    "generous": (_generous, 0, 1),
    "reverse bandwagon": (_reverse_bandwagon, 0, 1),
    "three reviews": (_three_reviews, 0, 1),
    "long": (_long, 0, 1),
    "milder target": (_camouflaged, 1, 1),
    "spliced, four targets": (_spliced, 0, 4),
}
