"""What is a like."""

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc import GS1MC, InputError, Ratings


def table(values, counts=100):
    ratings = np.repeat(values, counts)
    return pd.DataFrame(
        {"user": np.arange(len(ratings)) % 30, "item": np.arange(len(ratings)) // 30, "rating": ratings}
    )


@pytest.mark.parametrize(
    ("values", "options", "lowest_like"),
    [
        ([1, 2, 3, 4, 5], {}, 4),
        ([0, 1], {}, 1),
        ([-1, 0, 1], {}, 1),
        ([-2, -1, 1, 2], {}, 1),
        (np.arange(1, 11) / 2, {}, 3),
        (np.arange(1, 8) / 10, {}, 0.5),
        (np.linspace(-10, 10, 41), {}, 0.5),
        ([1, 2, 3, 4, 5], {"like_at": 3}, 3),
        ([3, 4, 5], {"scale": (1, 5)}, 4),
        ([1, 6, 7, 9], {"like_at": 7}, 7),
    ],
)
def test_the_rule(values, options, lowest_like):
    values = np.array(values)
    scale = GS1MC(max_iter=1, **options).fit(table(values)).scale_
    assert scale.liked(values).tolist() == (values >= lowest_like).tolist()
    assert (scale.low, scale.high) == options.get("scale", (values[0], values[-1]))


def test_only_the_mean_rule_shifts_with_the_data():
    skewed = table([1, 2, 3, 4, 5], [10, 10, 10, 100, 500])
    assert str(GS1MC().fit(skewed).scale_) == "1 to 5 in steps of 1; a like is above 3"
    assert GS1MC(like_at="mean").fit(skewed).scale_.liked(np.array([4, 5])).tolist() == [False, True]


@pytest.mark.parametrize("values", [[-1, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 99], [*np.linspace(-10, 10, 50), 99]])
def test_codes_that_are_no_scale_are_refused(values):
    with pytest.raises(InputError, match=r"look like codes.*(\(100\)|distinct).*likes="):
        GS1MC().fit(table(values))


def test_a_rare_value_may_be_absent():
    assert GS1MC().fit(table([0.5, 1.5, 2, 2.5, 3], [2, 5, 90, 90, 90])).scale_.step == 0.5


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2], {"like_at": 3}, "Every rating is a dislike"),
        ([4, 5], {"scale": (1, 5)}, "Every rating is a like"),
        ([1, 7], {"scale": (1, 5)}, "off scale"),
        ([0, 1], {"like_at": "high"}, "like_at must be"),
    ],
)
def test_both_answers_are_needed(values, options, message):
    with pytest.raises(InputError, match=message):
        GS1MC(**options).fit(table(values))


@pytest.mark.parametrize(
    ("ends", "later", "step"),
    [
        ((1, 5), [2, 3, 4], 1),
        ((-1, 1), [0], 1),
        ((0, 100), [7, 80], 1),
        ((0.5, 5), [1, 3.5], 0.5),
        ((0.1, 0.7), [0.3], 0),
    ],
)
def test_a_stated_scale_has_steps_between_its_ends(ends, later, step):
    model = GS1MC(max_iter=1, scale=ends).fit(table(ends))
    assert model.scale_.step == step
    assert model.scale_.liked(np.array(later)).tolist() == [rating > sum(ends) / 2 for rating in later]
    assert len(model.fold_in(table(later, 1).assign(user=99)).user_factors_) == 31


@pytest.mark.parametrize(
    ("scale", "rating", "remedy"),
    [(None, 2, "with scale="), ((1, 5), 6, "with scale="), ((1, 5), 2.5, "to ratings that include this value")],
)
def test_a_rating_off_the_scale_is_refused_with_advice_that_works(scale, rating, remedy):
    model = GS1MC(max_iter=1, scale=scale).fit(table([1, 5]))
    with pytest.raises(InputError, match=f"The rating {rating} is off the model's scale.*fit a new model {remedy}"):
        model.fold_in(table([rating], 1))


def test_a_split_keeps_the_scale_of_the_whole():
    ratings = Ratings.from_frame(table([2, 3, 4, 5, 1], [100, 100, 100, 100, 1]).assign(time=range(401)))
    train, _ = ratings.split(0.01, by="time")
    assert train.value_counts[0] == 0
    assert GS1MC().fit(train).scale_.like_at == 3


def test_later_ratings_keep_the_models_codes(train, held_out, tmp_path):
    GS1MC().fit(Ratings.from_frame(train, missing=3)).save(tmp_path / "model")
    model = fastmc.load(tmp_path / "model")
    assert model.score(held_out) == model.score(held_out.query("rating != 3"))
    held_out.to_csv(tmp_path / "test.csv", index=False)
    assert model.score(fastmc.read_ratings(tmp_path / "test.csv", model=model)) == model.score(held_out)
    reverse = train.assign(rating=(train.rating < 4).astype(int))
    model = GS1MC().fit(Ratings.from_frame(reverse, likes=0, dislikes=1))
    assert model.score(Ratings.from_frame(reverse)) == model.score(reverse) > 0.7
