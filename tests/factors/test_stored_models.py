"""A model file of each variant that release 0.3.0 wrote. The files never change."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
from fastmc import InputError
from tests.helpers import STORED, frame, p_like

FOLDER = STORED / "models-0.3.0"
RATINGS = pd.read_csv(FOLDER / "ratings.csv")
EXPECTED = pd.read_csv(FOLDER / "predictions.csv")


@pytest.mark.parametrize("variant", EXPECTED.columns[2:])
def test_it_predicts_as_it_did_and_goes_on_working(variant, tmp_path):
    model = fastmc.load(FOLDER / f"{variant}.fastmc")
    pairs = EXPECTED[["user", "item"]]
    assert_allclose(p_like(model, pairs), EXPECTED[variant], atol=1e-5)
    lists = model.recommend(n=1, exclude=RATINGS if "no-history" in variant else None)
    assert len(lists)
    assert lists.merge(RATINGS).empty

    like = model.classes_[1] if variant == "words" else 5
    folded = model.fold_in(frame(("new", pairs.item[0], like)))
    assert p_like(folded, [("new", pairs.item[0])]) > p_like(model, [("new", pairs.item[0])])
    folded.save(tmp_path / "model")
    assert_array_equal(p_like(fastmc.load(tmp_path / "model"), pairs), p_like(folded, pairs))


@pytest.mark.parametrize("variant", ["spoiled", "cdmc-spoiled"])
def test_a_spoiled_model_answers_no_query_and_a_fit_repairs_it(variant):
    spoiled = fastmc.load(FOLDER / f"{variant}.fastmc")
    for use in (
        spoiled.recommend,
        spoiled.similar_items,
        lambda: spoiled.predict(RATINGS),
        lambda: spoiled.fold_in(RATINGS),
    ):
        with pytest.raises(InputError, match=r"spoiled.*init="):
            use()
    estimator = type(spoiled)()
    cold = p_like(estimator.fit(RATINGS), RATINGS)
    assert_array_equal(p_like(estimator.fit(RATINGS, init=spoiled), RATINGS), cold)


@pytest.mark.parametrize("variant", ["spoiled", "cdmc-spoiled"])
def test_the_commands_describe_and_repair_a_spoiled_model(run, variant):
    assert "spoiled" in "".join(run(f"info {FOLDER / variant}.fastmc")).replace(variant + ".fastmc", "")
    run(f"fit {FOLDER / 'ratings.csv'} --init {FOLDER / variant}.fastmc --out repaired.fastmc")
    assert fastmc.load("repaired.fastmc").score(RATINGS) > 0.6
