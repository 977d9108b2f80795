import json

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastmc
from fastmc.attacks.timed_ratings import timed_frame
from tests.attacks.shops import flagged, shop

ATTACK = "--kinds camouflaged=3,Hired --per-target 10 --direction both --spam-ratio 0.1 --seed 3"


@pytest.fixture
def attack(run):
    shop().to_csv("shop.csv", index=False)
    options = {"per_target": 10, "direction": "both", "spam_ratio": 0.1, "random_state": 3}
    return fastmc.simulate_attack(shop(), kinds={"camouflaged": 3, "hired": 1}, **options)


def test_simulate_writes_the_attack_and_the_truth(run, attack):
    out, _ = run(f"simulate shop.csv {ATTACK} --out attacked.csv --labels truth.csv --no-detect")
    assert out == "65 attackers (49 camouflaged, 16 hired) on 7 targets\n"
    assert_frame_equal(pd.read_csv("attacked.csv"), timed_frame(attack.ratings), check_dtype=False)
    truth = pd.read_csv("truth.csv", index_col="user")
    assert truth.attacker.equals(attack.labels)
    assert truth.target.dropna().to_dict() == attack.attackers.target.to_dict()


def test_simulate_tells_what_would_be_caught(run, attack):
    figures = attack.score(fastmc.AttackDetector(random_state=3).fit(attack.ratings))
    facts = json.loads(run(f"simulate shop.csv {ATTACK} --json")[0])
    assert facts["figures"] == pytest.approx(figures)
    assert [row["AUC"] for row in facts["trivial_scores"]] == pytest.approx(attack.trivial_scores().AUC.tolist())
    assert f"recall, hired {figures['recall, hired']:.4f}" in " ".join(run(f"simulate shop.csv {ATTACK}")[0].split())


def test_detect_writes_each_table(run, attack):
    timed_frame(attack.ratings).to_csv("attacked.csv", index=False)
    detector = fastmc.AttackDetector().fit(attack.ratings)
    out, _ = run("detect attacked.csv --out u.parquet --ratings-out r.parquet --items-out i.parquet --clean c.csv")
    assert out.startswith(detector.summary())
    assert detector.users_.reason.iloc[0] in out
    for name, expected in (
        ("u", detector.users_.reset_index()),
        ("r", detector.ratings_),
        ("i", detector.items_.reset_index()),
    ):
        assert_frame_equal(pd.read_parquet(f"{name}.parquet"), expected, check_dtype=False)
    rows = pd.read_csv("attacked.csv")
    assert_frame_equal(pd.read_csv("c.csv"), rows[~rows.user.isin(flagged(detector))].reset_index(drop=True))
    facts = json.loads(run("detect attacked.csv --json")[0])
    assert facts["n_flagged"] == len(flagged(detector))
    assert {row["user"] for row in facts["flagged"]} == flagged(detector)


def test_with_nothing_found_the_tables_are_empty(run):
    out, _ = run("detect ratings.csv --ratings-out r.csv --items-out i.csv --clean c.csv")
    assert "300 users (100.0%) could not be judged" in out
    assert [len(pd.read_csv(name)) for name in ("r.csv", "i.csv", "c.csv")] == [0, 0, len(pd.read_csv("ratings.csv"))]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate ratings.csv --kinds hired=many", "--kinds must look like"),
        ("simulate ratings.csv --no-detect", "--out"),
        ("detect ratings.csv --clean ratings.csv", "would overwrite the input"),
        ("detect formula.csv --items-out items.csv", "starts like a formula"),
    ],
)
def test_refusals(run, saved, line, message):
    saved("user,item,rating\na,=1+1,1\nb,x,5\n", "formula.csv")
    assert message in run(line, status=2)[1]
