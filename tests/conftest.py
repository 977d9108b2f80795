import shlex
import sys

import hypothesis
import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.cli import main
from support.s3_server import S3Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def s3_server():
    """Every test sends its s3:// addresses to loopback, and so do its child processes. No test may use gs://."""
    with S3Server() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    """The address of an empty bucket."""
    yield s3_server.new_bucket()
    s3_server.allows = lambda request: True


@pytest.fixture(scope="session")
def stars():
    """Shuffled star ratings with text ids, from 300 users with two tastes, of 120 items."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(300, 2)) @ random.normal(size=(2, 120)) + random.normal(size=120)
    users, items = np.nonzero(random.random(logits.shape) < random.uniform(0.1, 0.6, 120))
    ratings = 1 + np.searchsorted([-3, -1.5, 0, 2], logits[users, items] + random.logistic(size=len(users)))
    user_ids = [f"u{user}" for user in users]
    item_ids = [f"i{item}" for item in items]
    frame = pd.DataFrame({"user": user_ids, "item": item_ids, "rating": ratings})
    return frame.sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="session")
def train(stars):
    return stars.iloc[2000:].reset_index(drop=True)


@pytest.fixture(scope="session")
def held_out(stars):
    return stars.iloc[:2000]


@pytest.fixture(scope="session")
def model(train):
    return fastmc.GS1MC().fit(train)


@pytest.fixture(scope="session")
def thumbs():
    """Enough ratings for several blocks and threads."""
    return fastmc.generate_ratings(300_000, 3000, 1000)


@pytest.fixture(scope="session")
def clicks():
    """Timed clicks, with repeats, of 200 users on 80 items. An id's remainder by 4 is its genre."""
    random = np.random.default_rng(0)
    users = random.integers(200, size=2500)
    genres = np.where(random.random(len(users)) < 0.9, users % 4, random.integers(4, size=len(users)))
    items = 4 * random.integers(20, size=len(users)) + genres
    return pd.DataFrame({"user": users, "item": items, "time": 1_700_000_000 + 600 * np.arange(len(users))})


@pytest.fixture(scope="session")
def click_model(clicks):
    return fastmc.ImplicitRecommender().fit(clicks)


@pytest.fixture
def run(capsysbinary, monkeypatch, tmp_path, train, model):
    """Runs a command in a folder that holds ratings.csv and model.fastmc. Gives its stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    train.assign(time=train.index).to_csv("ratings.csv", index=False)
    model.save("model.fastmc")

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["fastmc", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = (text.decode() for text in capsysbinary.readouterr())
        assert stop.value.code == status, err
        return out, err

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a temporary file, and gives its path."""

    def save(content, name="ratings.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
