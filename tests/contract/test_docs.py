"""The README, the manual and the examples: their code runs, their links work, and every command is listed."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.cli import COMMANDS
from tests.buckets import upload
from tests.helpers import ROOT

PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_A_NETWORK = re.compile("tcp://|load_movielens")
NOT_A_JOB = re.compile(r"\b(FILE|COMMAND|RATINGS)\b|^doctor")  # placeholders; and the compiling of every kernel


def text(name):
    return PAGES[name].read_text("utf-8")


def python_blocks(name):
    blocks = [code for language, code in FENCE.findall(text(name)) if language == "python"]
    return [code for code in blocks if not NEEDS_A_NETWORK.search(code)]


def commands(name):
    """Those on a line of their own, and those in backticks that have arguments."""
    fenced = "".join(code for _, code in FENCE.findall(text(name)))
    lines = re.findall(r"(?m)^fastmc ([^#\n]+)", fenced)
    lines += re.findall(r"`fastmc (\w+ [^`]+)`", text(name))
    return [line for line in lines if not NEEDS_A_NETWORK.search(line) and not NOT_A_JOB.search(line)]


# Code


@pytest.fixture
def page_variables(run, stars):
    """Writes the files that the pages name, and gives the variables that they take for granted."""
    frame = stars[:6000].replace({"user": {"u0": "ann", "u1": "bo"}, "item": {"i0": "tea"}})
    frame.assign(time=frame.index).to_csv("ratings.csv", index=False)
    stars[6000:6500].to_csv("test.csv", index=False)
    stars[6000:6500].assign(time=6000).to_csv("today.csv", index=False)
    frame[["user", "item"]][:50].to_csv("pairs.csv", index=False)
    frame[["user", "item"]].assign(time=frame.index).to_csv("clicks.csv", index=False)
    Path("logs").mkdir()
    frame.to_parquet("logs/1.parquet")
    votes = frame.assign(rating=frame.rating * 2 - 1).set_axis(["icpsr", "rollnumber", "cast_code"], axis=1)
    votes.to_csv("votes.csv", index=False)

    wide = frame.pivot(index="user", columns="item", values="rating")
    np.sign(wide - 3).rename_axis("participant").to_csv("participants-votes.csv")
    pd.concat([wide.count(axis=1), wide.fillna(99)], axis=1).to_csv("jester.csv", header=False, index=False)
    wide.iloc[:30, :8].fillna(99).assign(age=40, city="Oslo").to_excel("survey.xlsx")

    films = pd.DataFrame({"title": wide.columns.str.title(), "genre": np.resize(["a", "b"], 120)}, wide.columns)
    people = pd.DataFrame({"age": np.arange(len(wide)) % 50 + 18}, wide.index)
    films.to_csv("films.csv")
    people.to_csv("people.csv")
    Path("bad.txt").write_text("ann\n")
    Path("good.txt").write_text("bo\n")
    Path("yesterday.csv").write_text("user,score,flagged\nann,0.9,True\n")
    Path("in-stock.txt").write_text("tea\ni1\ni2\n")

    ratings = fastmc.prepare("ratings.csv", "store")
    train, test = ratings.split()
    model = fastmc.GS1MC().fit(train)
    model.save("model.fastmc")
    return {
        **{"fastmc": fastmc, "frame": frame, "wide": wide, "pairs": frame[["user", "item"]], "model": model},
        **{"ratings": ratings, "train": train, "test": test, "all_ratings": ratings, "new_ratings": test},
        **{"films": films, "people": people, "titles": films.title, "genres": films.genre},
        "points": fastmc.generate_subspace_points(200)[0],
    }


MANUAL = [name for name in PAGES if name != "README.md"]


@pytest.mark.parametrize("name", [name for name in MANUAL if python_blocks(name) or commands(name)])
def test_the_code_of_a_page_runs(name, page_variables, run, bucket):
    upload("logs", f"{bucket}/logs")
    variables = dict(page_variables)
    if name == "reports.md":
        variables["result"] = fastmc.evaluate(page_variables["model"], page_variables["test"])
        variables["detector"] = fastmc.AttackDetector().fit(page_variables["ratings"])
        variables["groups"] = fastmc.CDMC(2, 2).fit(page_variables["ratings"])
    for command in commands(name):
        run(command.replace("s3://bucket", bucket))
    for code in python_blocks(name):
        exec(code.replace("s3://bucket", bucket), variables)
        variables |= page_variables


def test_the_readme_needs_no_file_that_it_does_not_make(run):
    shell = "".join(code for language, code in FENCE.findall(text("README.md")) if language == "sh")
    lines = [shlex.split(line, comments=True) for line in shell.splitlines()]
    assert lines[:3] == [["make", "demo"], ["make", "test"], [".", ".venv/bin/activate"]]
    for file in Path().iterdir():
        file.unlink()
    Path("demo").mkdir()  # as `make demo` does
    for program, *arguments in lines[3:]:
        if program == "python":
            exec(arguments[-1], {})
        else:
            run(shlex.join(arguments))
    exec("".join(python_blocks("README.md")), {})
    assert [path.name for path in Path().iterdir()] == ["demo"]
    assert len(fastmc.load("demo/model.fastmc").recommend(n=1)) == 1000


def test_the_readme_shows_each_job_both_ways():
    assert {"evaluate", "cluster", "detect"} <= {command.split()[0] for command in commands("README.md")}
    assert all(name in "".join(python_blocks("README.md")) for name in ("GS1MC", "CDMC", "AttackDetector"))


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs an example as a script, and gives its variables."""
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_example_of_predicting(example):
    variables = example("predict.py")
    result = fastmc.evaluate(variables["model"], variables["test"])
    assert result["log_loss"] < result.baseline["log_loss"] - 0.02


def test_the_example_of_clicks(example):
    result = example("clicks.py")["result"]
    assert result["ndcg"] > result.popularity["ndcg"]


def test_the_example_of_clustering(example):
    assert example("cluster.py")["agreement"] > 0.7


def test_the_example_of_detecting(example):
    variables = example("detect.py")
    assert variables["attack"].score(variables["detector"])["F1"] > 0.7


def test_the_nightly_example(example):
    run_night = example("nightly.py")["run_night"]
    first, second = (fastmc.load(f"nightly/2025-03-0{day}/model.fastmc") for day in (1, 2))
    assert second.n_iter_ < first.n_iter_ / 2
    run_night("nightly", "2025-03-02", "2025-03-01")  # as after a crash at its very end
    assert fastmc.load("nightly/2025-03-02/model.fastmc").loss_curve_ == second.loss_curve_
    assert len(fastmc.open_store("nightly/store")) == 100_000
    for day, model in (1, first), (2, second):
        lists = pd.read_parquet(f"nightly/2025-03-0{day}/lists")
        pd.testing.assert_frame_equal(lists, model.recommend(), check_dtype=False)


def test_a_second_run_of_the_nightly_example_changes_nothing(example):
    example("nightly.py")
    address = fastmc.open_store("nightly/store").by_user.address
    example("nightly.py")
    assert fastmc.open_store("nightly/store").by_user.address == address


# Links


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)", FENCE.sub("", path.read_text("utf-8")))
    return {re.sub(r"\]\(.*?\)|[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_the_links_of_a_page_resolve(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text(name))):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    for path in (path for folder in ("fastmc", "kernels", "bench") for path in (ROOT / folder).rglob("*.py")):
        assert set(re.findall(r"docs/([\w-]+\.md)", path.read_text("utf-8"))) <= set(PAGES), path


def test_the_readme_lists_every_page_and_example():
    paths = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    assert not [path for path in paths if f"]({path.relative_to(ROOT).as_posix()})" not in text("README.md")]


# Reference


def test_the_page_of_commands_has_them_all():
    assert set(re.findall(r"(?m)^\| `fastmc (\w+)", text("command-line.md"))) == {command.name for command in COMMANDS}
