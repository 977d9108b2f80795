import pytest

from fastmc import CDMC, generate_clustered_ratings


@pytest.fixture(scope="package")
def blobs():
    """Ratings with four planted clusters of users, and four of items."""
    return generate_clustered_ratings("blobs", 600, 300, observed=0.3, n_clusters=4, random_state=5)


@pytest.fixture(scope="package")
def groups(blobs):
    return CDMC().fit(blobs.ratings)
