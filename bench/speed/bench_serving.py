"""One visitor's list: beside a fold-in, and among few and many users."""

import pytest

from fastmc import GS1MC, ImplicitRecommender, generate_ratings

N_ITEMS = 5000


def fitted_and_visit(estimator, n_users):
    ratings = generate_ratings(5 * n_users, n_users, N_ITEMS)
    visit = ratings.drop_duplicates("item")[:20].assign(user=-1, rating=1)
    return estimator(n_jobs=1).fit(ratings), visit


@pytest.mark.parametrize("estimator", [GS1MC, ImplicitRecommender])
def test_beside_a_fold_in(race, estimator):
    model, visit = fitted_and_visit(estimator, 500_000)
    race(
        f"{estimator.__name__}, 500,000 users: fold_in and recommend over recommend_for",
        lambda: model.recommend_for(visit),
        lambda: model.fold_in(visit).recommend(-1),
    )


@pytest.mark.parametrize("estimator", [GS1MC, ImplicitRecommender])
def test_few_and_many_users(race, estimator):
    small, small_visit = fitted_and_visit(estimator, 20_000)
    large, large_visit = fitted_and_visit(estimator, 500_000)
    race(
        f"{estimator.__name__}: recommend_for among 500,000 users over 20,000",
        lambda: small.recommend_for(small_visit),
        lambda: large.recommend_for(large_visit),
        rounds=25,
    )
