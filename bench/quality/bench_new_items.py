"""Items without ratings, ranked among themselves from their features."""

import numpy as np
import pandas as pd

from fastmc import GS1MC
from support.datasets import data_folder, list_quality, load


def genres_and_year():
    films = pd.read_csv(data_folder() / "ml-100k/u.item", sep="|", header=None, index_col=0, encoding="latin1")
    genres = films.iloc[:, 4:].add_prefix("genre ")
    return genres.assign(year=pd.to_numeric(films[2].str[-4:])).rename_axis("item")


def cosine_lists(likes, features, new_items):
    """For each user, the ten new items whose features are nearest to those of the user's likes."""
    year = (features.year - features.year.mean()) / features.year.std()
    vectors = features.assign(year=year.fillna(0))
    vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    profiles = vectors.loc[likes["item"]].groupby(likes.user.to_numpy()).sum()
    best = np.argsort(-profiles.to_numpy() @ vectors.loc[new_items].to_numpy().T, axis=1, kind="stable")[:, :10]
    return pd.DataFrame({"user": profiles.index.repeat(10), "item": new_items[best.ravel()]})


def test_new_films_beside_a_cosine(report):
    ratings = load("ml-100k")
    features = genres_and_year()
    figures = []
    for seed in range(5):
        new_items = np.random.default_rng(seed).choice(features.index, len(features) // 5, replace=False)
        is_new = ratings["item"].isin(new_items)
        is_like = ratings.rating >= 4
        ours = GS1MC().fit(ratings[~is_new], item_features=features).recommend(candidates=new_items)
        theirs = cosine_lists(ratings[~is_new & is_like], features, new_items)
        figures.append([list_quality(lists, ratings[is_new & is_like])["ndcg"] for lists in (ours, theirs)])
    ours, theirs = np.mean(figures, axis=0)
    report("ml-100k, new items: NDCG@10", f"{ours:.4f}", f"cosine {theirs:.4f}")
