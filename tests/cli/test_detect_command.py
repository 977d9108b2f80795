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
    assert_frame_equal(pd.read_csv("c.csv"), timed_frame(detector.clean(attack.ratings)), check_dtype=False)
    facts = json.loads(run("detect attacked.csv --json")[0])
    assert facts["n_flagged"] == len(flagged(detector))
    assert {row["user"] for row in facts["flagged"]} == flagged(detector)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_known_accounts_and_changes_since_an_earlier_run(run, saved, suffix):
    shop(150, 100).to_csv("shop.csv", index=False)
    saved("3\n4\n", "monday.txt")
    saved("4\n5\n9999\n", "tuesday.txt")
    saved("3\n", "good.txt")
    for _ in range(2):  # each table replaces an older one of its kind
        run(f"detect shop.csv --known-fake monday.txt --out monday.{suffix} --item-scores-out items.csv")
        line = f"detect shop.csv --known-fake tuesday.txt --known-genuine good.txt --since monday.{suffix}"
        out, _ = run(f"{line} --changes-out changes.csv")
    assert "Since the earlier run: 1 newly flagged, 1 no longer flagged, 0 gone" in out
    expected = {5: "newly flagged", 3: "no longer flagged"}
    assert pd.read_csv("changes.csv", index_col="user").change.to_dict() == expected
    assert {row["user"]: row["change"] for row in json.loads(run(f"{line} --json")[0])["changes"]} == expected
    assert pd.read_csv("items.csv").columns.tolist() == ["item", "n_ratings", "mean", "robust_mean"]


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
        ("detect ratings.csv --changes-out changes.csv", "Name that run's --out with --since"),
        ("detect ratings.csv --since formula.csv", "--since must be an earlier result"),
        ("detect ratings.csv --known-fake formula.csv", "--known-fake must name a user who has ratings"),
        ("detect ratings.csv --known-fake formula.csv --method uma", "UMA takes no known accounts"),
        ("detect formula.csv --items-out items.csv", "starts like a formula"),
    ],
)
def test_refusals(run, saved, line, message):
    saved("user,item,rating\na,=1+1,1\nb,x,5\n", "formula.csv")
    assert message in run(line, status=2)[1]
