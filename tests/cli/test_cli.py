import io
import json
import os
import pty
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from tests.helpers import p_like, run_python


def test_fit_and_predict(run, model, held_out, tmp_path):
    out, err = run("fit ratings.csv --out new.fastmc --threads 1")
    assert out == ""
    assert "by 300 users of 120 items" in err
    assert "a like is above 3" in err
    fastmc.GS1MC().fit(fastmc.read_ratings("ratings.csv")).save("in-python.fastmc")
    assert (tmp_path / "new.fastmc").read_bytes() == (tmp_path / "in-python.fastmc").read_bytes()
    held_out[["user", "item"]].to_csv("pairs.csv", index=False, header=False, sep=";")
    run("predict new.fastmc pairs.csv --out scores.parquet --interval 0.8")
    pd.testing.assert_frame_equal(pd.read_parquet("scores.parquet"), model.predict_frame(held_out, interval=0.8))
    assert_allclose(pd.read_csv(io.StringIO(run("predict new.fastmc pairs.csv")[0])).p_like, p_like(model, held_out))


def test_options_reach_the_model(run, tmp_path):
    (tmp_path / "items.csv").write_text("item,genre\ni1,a\ni2,a\nnew,a\n")
    run("fit ratings.csv --out m --rank 3 --like-at 3 --no-graded --seed 5 --item-features items.csv --no-history")
    model = fastmc.load("m")
    assert model.rank_ == 3
    assert model.scale_.like_at == 3
    assert model.scale_.n_levels == 2
    assert model.random_state == 5
    assert "new" in model.item_factors_.index
    assert model.model_.history is None
    run("fit ratings.csv --out m --likes 1,2 --dislikes 4,5 --missing 3")
    assert fastmc.load("m").scale_.high == 1
    run("fit ratings.csv --init model.fastmc --out model.fastmc")
    assert fastmc.load("model.fastmc").n_iter_ < 6


def test_recommend(run, model, tmp_path):
    run("recommend model.fastmc --top 4 --out lists.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("lists.parquet"), model.recommend(n=4))
    best = model.recommend("u1", 3, by="like").item.tolist()
    (tmp_path / "some.txt").write_text("\n".join(best))
    (tmp_path / "not.csv").write_text(f"user,item\nu1,{best[0]}\n")
    out, _ = run("recommend model.fastmc --users u1 --by like --candidates some.txt --exclude not.csv")
    assert pd.read_csv(io.StringIO(out)).item.tolist() == best[1:]


def test_integer_ids_stay_integers(run, thumbs):
    fastmc.GS1MC(max_iter=1).fit(thumbs[:5000]).save("m")
    assert json.loads(run("recommend m --users 7,8 --json")[0])["rows"][0]["user"] == 7


def test_version(run):
    assert run("--version") == (f"fastmc {metadata.version('fastmc')}\n", "")


def test_evaluate(run, model, train, held_out):
    ratings = fastmc.read_ratings("ratings.csv")
    splits = {"": ratings.split(), "--by-time --test 0.2": ratings.split(0.2, by="time")}
    for options, (fitted_on, test) in splits.items():
        result = fastmc.evaluate(fastmc.GS1MC().fit(fitted_on), test)
        out, _ = run(f"evaluate ratings.csv {options}")
        assert f"{result['log_loss']:.4f} {result.baseline['log_loss']:.4f}" in " ".join(out.split())
    held_out.to_csv("test.csv", index=False)
    assert f"{model.score(held_out):.4f}" in run("evaluate test.csv --model model.fastmc")[0]
    assert f"{fastmc.cross_validate(model, train, 2).auc.mean():.4f}" in run("evaluate ratings.csv --folds 2")[0]


def test_demo(run, tmp_path):
    facts = json.loads(run("demo --pages some/where --json")[0])
    assert 55 <= facts["detect"]["n_flagged"] <= 65
    assert facts["evaluate"]["figures"]["log_loss"] < facts["evaluate"]["baseline"]["log_loss"] - 0.05
    assert len(facts["cluster"]["user_clusters"]) == 4
    assert len(facts["cluster"]["item_clusters"]) == 5
    assert len(facts["written"]) == 3
    assert set(map(Path, facts["written"])) == set(Path("some/where").glob("*.html"))
    out, _ = run("demo ratings.csv")
    assert all(part in out for part in ("0 of 300 users flagged", "log-loss", "Which groups"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --out m", "no such file"),
        ("fit ratings.csv --out absent/m", "does not exist"),
        ("fit ratings.csv --out ratings.csv", "would overwrite"),
        ("evaluate ratings.csv --report page.csv", "End its name in .html"),
        ("evaluate ratings.csv --report page.html --folds 2", "shows one fit"),
        ("fit ratings.csv --out m --like-at high", "--like-at must be"),
        ("predict ratings.csv ratings.csv", "is not a fastmc model"),
        ("predict model.fastmc ratings.csv --out ratings.csv", "would overwrite the input"),
        ("predict model.fastmc ratings.csv --out scores.xlsx", "end the name in"),
        ("predict model.fastmc ratings.csv --user item --item user", "--allow-unknown"),
        ("predict model.fastmc rat*.csv --out ratings.csv", "would overwrite the input"),
        ("fit ratings.csv --init model.fastmc --user-groups model.fastmc --out model.fastmc", "would overwrite"),
        ("recommend model.fastmc --exclude ratings.csv --out ./ratings.csv", "would overwrite the input"),
        ("fit ratings.csv --out -", "needs the name of a file"),
        ("fit ratings.csv --out ~nobody-at-all/m", "nobody's home"),
        ("recommend model.fastmc --threads 0", "--threads must be"),
        ("info absent.fastmc", "no such file"),
        ("recommend model.fastmc --by fame --out lists.csv", "--by must be"),
        ("evaluate ratings.csv --folds 3 --by-time", "one way to test"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, tmp_path, command, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = run(command, status=2)
    assert out == ""
    assert err.count("\n") == 1
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_terminal_gets_a_progress_bar(run):
    assert "Fitting" not in run("fit ratings.csv --out m")[1]
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "fastmc", "fit", "ratings.csv", "--out", "m"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        while b"wrote" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b"Fitting: sweep" in shown


def test_a_model_brings_its_codes(run, thumbs):
    """0 is a like here, which the file alone does not show."""
    thumbs[:20_000].to_csv("flipped.csv", index=False)
    expected = fastmc.Ratings.from_frame(thumbs[:20_000].assign(rating=1 - thumbs.rating))
    assert "likes = 0; dislikes = 1" in run("fit flipped.csv --likes 0 --dislikes 1 --out m")[1]
    first = fastmc.GS1MC().fit(expected)
    test = thumbs[20_000:25_000]
    test.to_csv("test.csv", index=False)
    accuracy = json.loads(run("evaluate test.csv --model m --json")[0])["figures"]["accuracy"]
    assert accuracy == first.score(test.assign(rating=1 - test.rating)) > 0.58
    run("fit flipped.csv --init m --out m")
    assert_allclose(p_like(fastmc.load("m"), expected), p_like(fastmc.GS1MC().fit(expected, init=first), expected))


def test_many_files_a_wide_table_and_standard_input(run, train, model, tmp_path):
    train[:5000].to_csv("part-1.csv", index=False)
    train[5000:].to_csv("part-2.csv", index=False)
    wide = train.pivot(index="user", columns="item", values="rating").fillna(99).assign(age=40)
    with pd.ExcelWriter("book.xlsx") as book:
        train[:50].to_excel(book, sheet_name="notes")
        wide.to_excel(book, sheet_name="answers")
    for source in (
        "part-*.csv",
        "part-1.csv part-2.csv",
        "book.xlsx --sheet answers --layout wide --skip age --missing 99",
    ):
        run(f"fit {source} --out m")
        assert_allclose(p_like(fastmc.load("m"), train), p_like(model, train))
    assert "is not a fastmc model" in run("fit --out part-1.csv part-2.csv", status=2)[1]

    command = [sys.executable, "-m", "fastmc", "predict", "m", "-", "--out"]
    for out, status in ("ratings.csv", 2), ("scores.csv", 0):
        with (tmp_path / "ratings.csv").open() as piped:
            assert subprocess.run([*command, out], stdin=piped, capture_output=True).returncode == status
    assert_allclose(pd.read_csv("scores.csv").p_like, p_like(model, train))


def test_json(run, model, train, held_out):
    def facts(command):
        out, err = run(f"{command} --json --quiet")
        assert err == ""
        return json.loads(out, parse_constant=pytest.fail)

    fitted = facts("fit ratings.csv --out bare --no-history")
    assert fitted["ratings"]["n_ratings"] == len(train)
    assert fitted["model"]["rank"] == model.rank_
    assert fitted["written"] == ["bare"]
    held_out.to_csv("test.csv", index=False)
    figures = facts("evaluate test.csv --model bare")["figures"]
    assert figures["accuracy"] == model.score(held_out)
    assert figures["ndcg"] is None
    assert [fold["fold"] for fold in facts("evaluate ratings.csv --folds 2")["folds"]] == [1, 2]
    pd.testing.assert_frame_equal(pd.DataFrame(facts("recommend model.fastmc")["rows"]), model.recommend())
    assert facts("predict bare ratings.csv --out scores.jsonl") == {"written": ["scores.jsonl"]}
    assert_allclose(pd.read_json("scores.jsonl", lines=True).p_like, p_like(model, train))


def test_info(run, train):
    out, _ = run("info ratings.csv")
    assert f"{(train.rating > 3).mean():.1%} of the ratings are likes" in out
    facts = json.loads(run("info ratings.csv --json --like-at 5")[0])["ratings"]
    assert facts["like_share"] == (train.rating == 5).mean()
    assert facts["per_item"]["most"] == train.item.value_counts().max()
    assert {entry["value"]: entry["count"] for entry in facts["values"]} == train.rating.value_counts().to_dict()
    train.replace({"rating": {5: 99}}).to_csv("codes.csv", index=False)
    assert "look like codes" in run("info codes.csv")[0]
    fastmc.CDMC(2, 3).fit(train).save("groups")
    assert "120 items: 3 clusters" in run("info groups")[0]
    os.link("model.fastmc", "nameless")
    assert f"GS1MC model of {len(train):,} ratings by 300 users of 120 items" in run("info nameless")[0]


@pytest.mark.parametrize("command", ["predict m odd.csv", "recommend m"])
def test_ids_like_formulas_need_a_choice_before_the_work(run, train, command, monkeypatch):
    odd = train.replace({"user": {"u1": "=1+1"}})
    odd.to_csv("odd.csv", index=False)
    fastmc.GS1MC(max_iter=1).fit(odd).save("m")
    assert '"=1+1"' in run(f"{command} --csv-ids exact")[0]
    assert '"\'=1+1"' in run(f"{command} --csv-ids spreadsheet")[0]
    assert '"=1+1"' in run(f"{command} --json")[0]
    run(f"{command} --out rows.parquet")
    assert "=1+1" in set(pd.read_parquet("rows.parquet").user)
    for work in "predict_frame", "recommend_batches":
        monkeypatch.setattr(fastmc.GS1MC, work, None)
    for out in "", "--out rows.tsv":
        printed, err = run(f"{command} {out}", status=2)
        assert printed == ""
        assert "--csv-ids spreadsheet" in err


def test_help_needs_no_numerical_library_and_its_examples_parse():
    code = """
        import contextlib, io, re, shlex, sys, typer
        from fastmc.cli import app
        group = typer.main.get_command(app)
        for name, command in {"": group, **group.commands}.items():
            with contextlib.redirect_stdout(io.StringIO()) as shown:
                group.main([*name.split(), "--help"], standalone_mode=False)
            assert "Examples:" in shown.getvalue() and ("--json" in shown.getvalue() or not name), name
            for usage in re.findall(f"fastmc {name} (.*)", command.epilog):
                command.make_context(name, shlex.split(usage))
        print({"numpy", "pandas", "numba", "sklearn", "pyarrow", "scipy", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code) == "set()\n"


def test_a_closed_pipe_and_a_full_disk_get_no_traceback(run):
    command = [sys.executable, "-m", "fastmc", "recommend", "model.fastmc", "--top", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user,item")
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            result = subprocess.run([*command[:3], "info", "ratings.csv"], stdout=full, stderr=subprocess.PIPE)
        assert result.returncode == 1
        assert result.stderr == b"fastmc: [Errno 28] No space left on device\n"


def test_a_closed_pipe_does_not_cost_the_files(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "fastmc", "detect", "ratings.csv", "--out", "users.csv"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 141
    os.close(writer)
    assert len(pd.read_csv("users.csv")) == 300


def imports_of(*arguments):
    code = "import sys; from fastmc.cli import app; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    return set(run_python(code, *arguments).split())


SLOW_IMPORTS = {"sklearn", "scipy.stats", "scipy.special", "fastmc.clustering.cluster_fit", "matplotlib"}


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("info ratings.csv", {"sklearn", "scipy.io", "fastmc.factors"}),
        ("prepare ratings.csv --out store", {"sklearn", "scipy.io", "fastmc.factors"}),
        ("fit ratings.csv --out new.fastmc", SLOW_IMPORTS),
        ("predict model.fastmc ratings.csv --out scores.csv", SLOW_IMPORTS),
        ("recommend model.fastmc --out lists.csv", SLOW_IMPORTS),
        ("evaluate ratings.csv --folds 2", SLOW_IMPORTS),
        ("detect ratings.csv", SLOW_IMPORTS - {"scipy.special"}),
    ],
)
def test_a_command_imports_only_what_it_needs(run, command, unused):
    loaded = imports_of(*command.split(), "--quiet")
    assert "pandas" in loaded
    assert not loaded & unused


def test_a_fit_with_cached_kernels_loads_no_compiler(run):
    arguments = "fit", "ratings.csv", "--out", "new.fastmc", "--quiet"
    imports_of(*arguments)  # fills the cache
    assert not imports_of(*arguments) & {"numba.np.arraymath", "scipy.linalg", "scipy.sparse"}
