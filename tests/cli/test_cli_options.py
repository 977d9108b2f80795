"""No option is silently ignored."""

import pickle
from pathlib import Path

import pandas as pd
import pytest

import fastmc
from fastmc import report
from fastmc.errors import ArgumentError, NotEnoughMemoryError
from fastmc.runtime.workers import Workers


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend model.fastmc --exclude ratings.csv --exclude ratings.parquet", "--exclude is given 2 times"),
        ("recommend model.fastmc --user u1", "use --users"),
        ("recommend model.fastmc --users ratings.csv", "ratings.csv is a file"),
        ("recommend model.fastmc --sep ;", "--sep does not apply"),
        ("recommend model.fastmc --store store", "--store does not apply"),
        ("recommend model.fastmc --csv-ids spreadsheet --out lists.parquet", "none is written"),
        ("recommend model.fastmc --csv-ids spreadsheet --parts lists", "none is written"),
        ("predict model.fastmc store --user item", "--user does not apply"),
        ("predict model.fastmc ratings.csv --sheet 1", "has no sheets"),
        ("predict model.fastmc ratings.parquet --sep ; --parts scores", "(--sep) does not apply"),
        ("info ratings.parquet --no-header", "(--no-header) does not apply"),
        ("info model.fastmc --likes 4,5", "--likes does not apply"),
        ("info model.fastmc --like-at 4", "Leave out --like-at"),
        ("prepare ratings.parquet --sep ; --out new", "(--sep) does not apply"),
        ("evaluate ratings.csv --store store", "store of --model"),
        ("evaluate ratings.csv --model model.fastmc --store store", "--store does not apply"),
        ("cluster ratings.csv --no-history", "--model-out"),
        ("detect ratings.csv --titles ratings.csv --json", "--json keeps ids"),
        ("detect ratings.csv --method uma --scheduler tcp://127.0.0.1:1", "UMA uses no cluster"),
        ("simulate ratings.csv --no-detect --method uma --out new.csv", "runs none"),
        ("simulate ratings.csv --kinds copied --filler-ratio 0.1", "--filler-ratio must go with"),
        ("simulate ratings.csv --kinds hired,hired=3", "names a kind twice"),
        ("demo --likes 4,5", "--likes does not apply"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(run, train, command, message):
    train.to_parquet("ratings.parquet")
    fastmc.prepare(train, "store")
    assert message in run(command, status=2)[1]


def test_a_separator_holds_for_the_text_among_files_of_several_formats(run, train):
    train[:100].to_csv("day-1.txt", sep="~", index=False)
    train[100:300].to_parquet("day-2.parquet")
    assert len(fastmc.read_ratings("day-*", sep="~")) == 300
    run("predict model.fastmc day-* --sep ~ --parts scores")
    assert pd.read_parquet("scores").user.tolist() == train.user[:300].tolist()


@pytest.mark.parametrize(
    "command",
    [
        "fit ratings.csv --max-iter 2 --no-who-rated-what --item-features items.csv --out new.fastmc",
        "evaluate ratings.csv --max-iter 2",
        "evaluate ratings.csv --max-iter 2 --folds 2",
        "predict model.fastmc ratings.csv --out scores.csv",
        "recommend model.fastmc --exclude ratings.csv --parts lists",
        "cluster ratings.csv --max-iter 2 --titles items.csv --out u.csv --model-out new.fastmc --report page.html",
        "detect ratings.csv --titles items.csv --clean clean.csv",
        "simulate ratings.csv --out attacked.csv",
        "prepare ratings.csv --out store",
        "info ratings.csv",
    ],
)
def test_threads_holds_for_every_step(run, command, monkeypatch):
    Path("items.csv").write_text("item,title\ni1,Tea\ni2,Milk\n")
    counts = set()
    real_init = Workers.__init__

    def counted(workers, *arguments, **options):
        real_init(workers, *arguments, **options)
        counts.add(workers.count)

    monkeypatch.setattr(Workers, "__init__", counted)
    run(f"{command} --threads 1")
    assert counts == {1}


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("fit ratings.csv --out m --max-iter -1", "--max-iter"),
        ("fit ratings.csv --out m --seed -1", "--seed"),
        ("fit ratings.csv --out m --threads 0", "--threads"),
        ("fit ratings.csv --out m --solver map --penalty -1", "--penalty"),
        ("fit ratings.csv --out m --like-at nan", "--like-at"),
        ("fit ratings.csv --out m --sep é", "--sep"),
        ("evaluate ratings.csv --test 2", "--test"),
        ("predict model.fastmc ratings.csv --interval 2", "--interval"),
        ("simulate ratings.csv --spam-ratio 2", "--spam-ratio"),
        ("simulate ratings.csv --kinds hired=0", "--kinds"),
    ],
)
def test_an_error_about_an_argument_names_the_option(run, command, flag):
    _, err = run(f"{command} --quiet", status=2)
    assert err.startswith(f"fastmc: {flag} must ")


def test_an_error_about_an_argument_survives_pickling():
    """As when a worker process raises it."""
    error = pickle.loads(pickle.dumps(ArgumentError("rank", "must be small.")))
    assert error.argument == "rank"
    assert str(error) == "rank must be small."


def test_a_refusal_for_memory_exits_with_1(run, monkeypatch):
    def refuse(*_, **__):
        raise NotEnoughMemoryError("Sorting needs 9 GB.")

    monkeypatch.setattr(fastmc, "read_ratings", refuse)
    assert run("fit ratings.csv --out new.fastmc", status=1)[1] == "fastmc: Sorting needs 9 GB.\n"


def test_figures_refuse_what_they_would_ignore(train):
    ratings = fastmc.Ratings.from_frame(train)
    detector = fastmc.AttackDetector().fit(ratings)
    with pytest.raises(fastmc.InputError, match="None of the 1 labels"):
        report.target_shifts(detector, {"none of ours": "Tea"}, ratings)
    for draw in report.detection_page, report.target_shifts:
        with pytest.raises(fastmc.InputError, match="from_frame"):
            draw(detector, ratings=train)
    with pytest.raises(fastmc.InputError, match="source must be"):
        report.detection_page(detector, source=["/logs/ratings.csv"])


def test_a_table_of_candidates_does_not_give_empty_lists(run, thumbs):
    fastmc.GS1MC(max_iter=1).fit(thumbs).save("model.fastmc")
    Path("stock.csv").write_text("item,title\n1,Tea\n2,Milk\n")
    command = "recommend model.fastmc --users 99999 --candidates stock.csv"
    assert len(run(command)[0].splitlines()) == 3
    Path("stock.csv").write_text("Tea\nMilk\n")
    assert 'it has ids like "' in run(command, status=2)[1]
    assert len(run(f"{command} --allow-unknown")[0].splitlines()) == 1
    Path("stock.csv").write_text("item\n1\n2\n")
    assert {line.split(",")[1] for line in run(command)[0].splitlines()[1:]} == {"1", "2"}


def test_writers_take_a_list_of_files_and_misread_nothing(model, train, tmp_path):
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    train[:5].to_csv(files[0], index=False)
    train[5:12].to_csv(files[1], index=False)
    assert model.predict_to_parquet(tmp_path / "scores", files) == 12
    assert pd.read_parquet(tmp_path / "scores").user.tolist() == train.user[:12].tolist()
    for name in "exclude", "candidates":
        with pytest.raises(fastmc.InputError, match=f"{name} takes ids, not the file"):
            model.recommend_to_parquet(tmp_path / "lists", **{name: str(files[0])})
    for name, value in ("header", "no"), ("header", 0), ("model", "model.fastmc"):
        with pytest.raises(fastmc.InputError, match=f"{name} must be"):
            fastmc.prepare(files, tmp_path / "store", **{name: value})
