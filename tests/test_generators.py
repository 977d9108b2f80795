"""Made-up data."""

import pytest

from fastmc import InputError, generate_clustered_ratings, generate_ratings, generate_subspace_points


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda: generate_ratings(10, 10**13, 10), "by 10,000,000,000,000 users of 10 items needs about"),
        (lambda: generate_ratings(10, 10, 10, rank=10**13), "needs about"),
        (lambda: generate_clustered_ratings("none", 10, 10**13, observed=1e-12), "needs about"),
        (lambda: generate_subspace_points(noise=float("nan")), "noise must be a length of 0 or more, not nan"),
        (lambda: generate_subspace_points(noise="much"), "noise must be"),
    ],
)
def test_refusals(generate, message):
    with pytest.raises(InputError, match=message):
        generate()
