"""Lists from clicks, and the life of their model."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import ImplicitRecommender, InputError, Ratings
from fastmc.clicks.click_model import CODE_COUNTS, count_codes
from tests.helpers import frame

PAIR = ["user", "item"]


def history_of(model):
    """User, item, count and time of each pair."""
    fitted = model.model_
    rows = fitted.history
    columns = {
        "user": fitted.users.ids.ids.repeat(rows.counts),
        "item": fitted.items.ids.ids[rows.columns],
        "count": CODE_COUNTS[rows.codes],
        "time": fitted.times.numbers(rows),
    }
    return pd.DataFrame(columns).sort_values(PAIR, ignore_index=True)


def test_lists_keep_to_a_users_genre_and_leave_out_what_was_clicked(click_model, clicks):
    lists = click_model.recommend(n=3)
    assert list(lists) == ["user", "item", "rank", "score", "unseen_user", "unseen_item"]
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9
    assert lists.merge(clicks).empty
    similar = click_model.similar_items(n=3)
    assert (similar["item"] % 4 == similar.similar_item % 4).mean() > 0.9


def test_every_form_of_input_gives_the_same_lists(clicks, tmp_path):
    pairs = clicks[PAIR]
    counted = pairs.value_counts().reset_index()
    matrix = scipy.sparse.coo_array((np.ones(len(pairs)), (pairs.user, pairs["item"])))
    expected = ImplicitRecommender().fit(pairs).recommend()
    for data in (counted,), (counted[PAIR], counted["count"]), (matrix,), (pairs.to_numpy(),):
        assert_frame_equal(ImplicitRecommender().fit(*data).recommend(), expected)


def test_repeats_count(click_model):
    visits = frame((0, 1, 50), (0, 2, 1), (1, 1, 1), (1, 2, 50), columns=[*PAIR, "count"])
    assert (click_model.recommend_for(visits, 1)["item"] % 4).tolist() == [1, 2]


def test_counts_are_exact_at_first_and_then_close():
    counts = np.array([0.2, 1, 2, 127, 128, 1000, 1e6])
    assert CODE_COUNTS[count_codes(counts)] == pytest.approx([1, 1, 2, 127, 128, 1000, 1e6], rel=0.05)


def test_fold_ins_give_the_history_of_one_fit(click_model, clicks):
    first = ImplicitRecommender().fit(clicks[clicks.user < 150][::2])
    before = first.recommend()
    folded = first.fold_in(clicks[clicks.user < 150][1::2]).fold_in(clicks[clicks.user >= 150])
    assert_frame_equal(history_of(folded), history_of(click_model))
    assert_frame_equal(first.recommend(), before)
    assert folded.recommend().merge(clicks).empty


def test_a_click_without_a_time_is_the_latest_and_another_unit_is_refused(click_model, clicks):
    history = history_of(click_model.fold_in(frame((0, 999), columns=PAIR)))
    assert history.time[history["item"] == 999].tolist() == [clicks.time.max()]
    with pytest.raises(InputError, match="different units"):
        click_model.fold_in(clicks[:5].assign(time=clicks.time * 1000))


def test_features_serve_new_items_and_new_users(clicks):
    genres = pd.DataFrame({"genre": [f"g{number % 4}" for number in range(204)]})
    model = ImplicitRecommender().fit(clicks, item_features=genres[:84], user_features=genres[:200])
    model = model.fold_in(user_features=genres[200:])
    assert model.features_.feature.tolist() == ["genre", "genre"]
    lists = model.recommend(range(200), 1, candidates=range(80, 84))
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9
    assert lists.unseen_item.all()
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9
    assert (model.recommend(range(200, 204), 1)["item"] % 4).tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="fitted with feature genre for each item"):
        model.fold_in(item_features=genres.rename(columns={"genre": "kind"}))


def test_a_store_a_file_and_parts_hold_the_same_lists(click_model, clicks, tmp_path):
    expected = click_model.recommend(explain=True)
    ImplicitRecommender().fit(fastmc.prepare(clicks, tmp_path / "store", implicit=True)).save(tmp_path / "model")
    loaded = fastmc.load(tmp_path / "model")
    assert loaded.model_.history.is_stored
    assert loaded.recommend_to_parquet(tmp_path / "parts", explain=True) == len(expected)
    assert_frame_equal(pd.read_parquet(tmp_path / "parts"), expected, check_dtype=False)
    assert_frame_equal(history_of(loaded.fold_in(clicks[:9])), history_of(click_model.fold_in(clicks[:9])))


def test_a_file_without_history_serves_those_who_bring_theirs(click_model, clicks, tmp_path):
    click_model.save(tmp_path / "bare", history=False)
    bare = fastmc.load(tmp_path / "bare")
    lists = bare.recommend_for(clicks, 3)
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9
    assert bare.recommend(exclude=clicks).merge(clicks).empty
    bare.fold_in(frame((999, 1), (999, 500), columns=PAIR)).save(tmp_path / "bare")
    assert fastmc.load(tmp_path / "bare").model_.items.counts[-2] == 1
    for use in bare.recommend, lambda: bare.fold_in(clicks), lambda: fastmc.evaluate(bare, clicks[:5]):
        with pytest.raises(InputError, match="history=False"):
            use()


def test_what_needs_likes_is_refused(click_model, model, clicks):
    with pytest.raises(InputError, match="no dislikes"):
        click_model.recommend(by="like")
    with pytest.raises(InputError, match="This is implicit data"):
        fastmc.evaluate(model, Ratings.from_frame(clicks, implicit=True))


def test_the_commands(run, clicks):
    clicks.set_axis(["who", "what", "time"], axis=1).to_csv("clicks.csv", index=False)
    assert "--implicit" in run("fit clicks.csv --out clicks.fastmc", status=2)[1]
    assert "--rank does not apply" in run("fit clicks.csv --implicit --rank 3 --out clicks.fastmc", status=2)[1]
    assert "added to the count of the same pair" in run("info clicks.csv --implicit")[0]
    run("prepare clicks.csv --implicit --out store")
    run("fit store --out clicks.fastmc")
    assert "An ImplicitRecommender of" in run("info clicks.fastmc")[0]
    assert "knows no chance of a like" in run("predict clicks.fastmc clicks.csv", status=2)[1]

    Path("visit.csv").write_text("what,who\n1,new\n5,new\n")
    Path("offers.csv").write_text("user,item\nnew,2\nnew,9\n")
    out, _ = run("recommend clicks.fastmc --for visit.csv --candidates offers.csv --explain")
    lists = pd.read_csv(io.StringIO(out))
    assert lists["item"].tolist() == [9, 2]
    assert lists.because[0] in (1, 5)

    assert "recent popularity" in run("evaluate store --folds 2")[0]
    result = json.loads(run("evaluate clicks.csv --implicit --by-time --test 0.1 --json --report page.html")[0])
    assert result["figures"]["ndcg"] > result["popularity"]["ndcg"]
    assert "Personal lists beat the most popular items" in Path("page.html").read_text()
