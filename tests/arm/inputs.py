"""Writes the inputs of `jobs.py` into a folder. Both processors read these files, so that only the jobs can differ."""

import sys
from pathlib import Path

import numpy as np

import fastmc
from tests.attacks.shops import shop

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    shop().to_csv(folder / "stars.csv", index=False)

    votes = fastmc.generate_clustered_ratings("blobs", 400, 200, observed=0.4, n_clusters=3).ratings
    votes.to_csv(folder / "votes.csv", index=False)
    np.save(folder / "points.npy", fastmc.generate_subspace_points(300)[0])

    attack = fastmc.simulate_attack(shop(), per_target=20, spam_ratio=0.1, filler_ratio=0.08, burst=0.005)
    attack.ratings.to_frame().to_csv(folder / "attacked.csv", index=False)
