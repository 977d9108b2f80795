"""Made-up data."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from fastmc import InputError, generate_clustered_ratings, generate_ratings, generate_subspace_points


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
