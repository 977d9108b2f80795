"""What must not reach a forwarded page, or a terminal."""

import contextlib
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastmc
from fastmc import report
from fastmc.datasets.film_club import film_club_ratings

# Sets the window's title, clears the screen by the one-byte form, and returns to the start of the line.
ESCAPES = "\x1b]0;owned\x07\x9b2J\r."
ESCAPED = r"\x1b]0;owned\x07\x9b2J"


@pytest.mark.parametrize("is_stored", [False, True])
def test_pages_show_no_folders(train, tmp_path, is_stored):
    folder = tmp_path / "secret-client"
    folder.mkdir()
    file = folder / "ratings.csv"
    train.assign(time=["soon", *range(len(train) - 1)]).to_csv(file, index=False)
    ratings = fastmc.prepare(file, folder / "store") if is_stored else fastmc.read_ratings(file)
    detector = fastmc.AttackDetector().fit(ratings)
    assert str(file) in detector.summary()
    for given in None, ratings, fastmc.Ratings.from_frame(train):
        html = report.detection_page(detector, given, source=file).html
        assert "Bursts were not looked for. The time column cannot be read." in html
        assert "ratings.csv" in html
        assert "secret-client" not in html
    groups = fastmc.CDMC(2, 2, max_iter=2).fit(ratings)
    assert "secret-client" not in report.cluster_page(groups, ratings, source=file).html


def on_terminal(command):
    """All that the command sends to a terminal."""
    reader, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "fastmc", *shlex.split(command)]
    with subprocess.Popen(arguments, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux tells that the other end has closed
            while chunk := os.read(reader, 1 << 16):
                shown += chunk
    os.close(reader)
    return shown.decode()


@pytest.fixture
def hostile(run, train):
    ratings = train.assign(user=train.user + ESCAPES, item=train.item + ESCAPES)
    ratings.to_parquet("hostile.parquet")
    attack = fastmc.simulate_attack(film_club_ratings(), kinds="camouflaged", spam_ratio=0.03, per_target=15)
    attacked = attack.ratings.to_frame().astype({"user": str})
    attacked.assign(user=attacked.user + ESCAPES, item=attacked.item + ESCAPES).to_parquet("attacked.parquet")
    ratings.to_parquet(f"{ESCAPES}.parquet")
    ratings.assign(rating=ESCAPES).to_parquet("values.parquet")
    ratings.rename(columns={"rating": ESCAPES}).to_parquet("columns.parquet")
    pd.DataFrame({"item": train.item.unique(), "title": ESCAPES}).to_parquet("titles.parquet")
    fastmc.GS1MC(max_iter=2).fit(ratings).save("hostile.fastmc")
    return ratings


@pytest.mark.parametrize(
    "command",
    [
        "predict hostile.fastmc hostile.parquet",
        "recommend hostile.fastmc --top 1",
        "cluster hostile.parquet --max-iter 2 --user-clusters 2",
        "cluster ratings.csv --max-iter 2 --user-clusters 2 --titles titles.parquet --report page.html",
        "detect attacked.parquet",
        "info columns.parquet",
        "info values.parquet",
        "predict model.fastmc hostile.parquet",
        f"predict hostile.fastmc '{ESCAPES}.parquet' --out '{ESCAPES}.csv'",
        f"recommend model.fastmc '{ESCAPES}.parquet'",
    ],
    ids=ascii,
)
def test_no_command_steers_the_terminal(hostile, command):
    shown = on_terminal(command)
    assert "owned" in shown
    assert not re.search("\x1b]|\x07|\x9b|\r\\.", shown)


def test_json_does_not_steer_the_terminal_and_programs_get_exact_ids(run, hostile):
    assert not re.search("\x1b]|\x07|\x9b", on_terminal("recommend hostile.fastmc --top 1 --json"))
    assert ESCAPED in on_terminal("recommend hostile.fastmc --top 1")
    Path("piped.csv").write_bytes(run("recommend hostile.fastmc --top 1")[0].encode())
    assert set(pd.read_csv("piped.csv").user) == set(hostile.user)
