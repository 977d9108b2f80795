"""Attack made-up ratings, find the fakes without being told of them, and take them out."""

import numpy as np

import fastmc

# A year of thumbs. For your own: fastmc.read_ratings("ratings.csv")
thumbs = fastmc.generate_ratings(100_000, n_users=2000, n_items=500)
thumbs["time"] = np.random.default_rng(0).integers(365 * 86_400, size=len(thumbs))

# Fake accounts, twenty to a target, each group within about a day.
attack = fastmc.simulate_attack(thumbs, kinds="camouflaged", spam_ratio=0.05, per_target=20, burst=1 / 365)

found = fastmc.AttackDetector().fit(attack.ratings)
print(found.summary())
print(found.items_)
flagged = found.users_.query("flagged")
print(*flagged["reason"].head(3), sep="\n")

clean = attack.ratings.without(users=flagged.index)
print(f"Took out {len(attack.ratings) - len(clean):,} ratings.")
print(f"F1 against the truth: {attack.score(found)['F1']:.2f}")
