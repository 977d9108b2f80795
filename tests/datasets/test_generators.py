"""Made-up data."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from fastmc import InputError, generate_clustered_ratings, generate_ratings, generate_subspace_points
from fastmc.datasets.genres import Genres


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda: generate_ratings(10, 10**13, 10), "by 10,000,000,000,000 users of 10 items needs about"),
        (lambda: generate_ratings(10, 10, 10, rank=10**13), "needs about"),
        (lambda: generate_clustered_ratings("none", 10, 10**13, observed=1e-12), "needs about"),
        (lambda: generate_subspace_points(noise=float("nan")), "noise must be a length of 0 or more, not nan"),
        (lambda: generate_subspace_points(noise="much"), "noise must be"),
        (lambda: generate_subspace_points(3, n_subspaces=4), "n_subspaces must be a whole number from 1 to 3"),
        (lambda: generate_ratings(with_truth="no"), "with_truth must be True or False"),
        (lambda: generate_clustered_ratings("none", n_clusters=4), "has no clusters"),
        (lambda: generate_clustered_ratings("blobs", 90, 5, n_clusters=6), "n_clusters must be .* from 1 to 5"),
        (lambda: generate_clustered_ratings(observed=True), "observed must be a share"),
    ],
)
def test_refusals(generate, message):
    with pytest.raises(InputError, match=message):
        generate()


def test_small_integer_types_do_not_overflow():
    sizes = 30_000, 1000, 1000
    assert_frame_equal(generate_ratings(*np.array(sizes, np.int16)), generate_ratings(*sizes))


def test_a_long_tailed_table_has_mostly_thin_rows():
    table = generate_ratings(30_000, 10_000, 4_000, long_tailed=True)
    assert len(table) == 30_000
    assert not table.duplicated(["user", "item"]).any()
    assert (table.user.value_counts() <= 3).mean() > 0.6


def test_users_pick_mostly_within_their_genres():
    random = np.random.default_rng(0)
    genres = Genres(1000, random.lognormal(size=5000), random)
    users = random.integers(1000, size=50_000)
    picked = genres.of_items[genres.pick_items(users, random)]
    is_own = picked[:, None] == genres.of_users[users]
    assert is_own[:, 0].mean() == pytest.approx(0.58, abs=0.02)  # 55%, and some of the other picks by chance
    assert is_own.any(axis=1).mean() == pytest.approx(0.83, abs=0.02)
