"""Attack made-up ratings, find the fakes without labels, and remove them."""

import numpy as np

import fastmc

# A year of thumbs. For your own: fastmc.read_ratings("ratings.csv")
thumbs = fastmc.generate_ratings(100_000, n_users=2000, n_items=500)
thumbs["time"] = np.random.default_rng(0).integers(365 * 86_400, size=len(thumbs))

# Fake accounts, twenty for each target. Each group acts within about a day.
attack = fastmc.simulate_attack(thumbs, kinds="camouflaged", spam_ratio=0.05, per_target=20, burst=1 / 365)

detector = fastmc.AttackDetector().fit(attack.ratings)
print(detector.summary())
print(detector.items_)
flagged = detector.users_.query("flagged")
print(*flagged["reason"].head(3), sep="\n")

clean = detector.clean(attack.ratings)
print(f"Removed {len(attack.ratings) - len(clean):,} ratings.")
print(f"F1 against the truth: {attack.score(detector)['F1']:.2f}")
