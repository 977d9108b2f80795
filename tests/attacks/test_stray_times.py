"""Wrong times among correct ones neither hide a burst nor create one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc import AttackDetector, simulate_attack
from fastmc.attacks.timed_ratings import timed_frame
from fastmc.attacks.timeline import Timeline
from tests.attacks.shops import DAY, flagged, shop

LAUNCH = 1_600_000_000
YEAR = 365 * DAY
ATTACKERS = set(range(5000, 5030))
STRAYS = {
    "milliseconds": lambda times: times * 1000,
    "nanoseconds": lambda times: times * 10**9,
    "zero": lambda times: 0,
    "negative": lambda times: -(2**62),
    "in two years": lambda times: times + 2 * YEAR,
    "ten years ago": lambda times: times - 10 * YEAR,
    "the year 2099": lambda times: 4_070_908_800,
    "the largest integer": lambda times: 2**63 - 1,
}


def with_strays(rows, kind, count):
    chosen = rows.index.isin(rows.sample(count, random_state=0).index)
    return rows.assign(time=np.where(chosen, STRAYS[kind](rows.time), rows.time))


def with_burst(start, origin=LAUNCH):
    """Thirty accounts give a disliked item five stars within half an hour."""
    target = shop().groupby("item").rating.agg(["mean", "size"]).query("size > 80")["mean"].idxmin()
    burst = pd.DataFrame({"user": sorted(ATTACKERS), "item": target, "rating": 5, "time": start + 60 * np.arange(30)})
    rows = pd.concat([shop(), burst], ignore_index=True)
    return rows.assign(time=rows.time + origin)


def caught(rows):
    return flagged(AttackDetector().fit(rows))


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("kind", STRAYS)
@pytest.mark.parametrize("origin", [LAUNCH, 0])
def test_a_few_strays_hide_no_burst(origin, kind, count):
    assert caught(with_strays(with_burst(200 * DAY, origin), kind, count)) == ATTACKERS


@pytest.mark.parametrize("kind", ["milliseconds", "zero", "the year 2099"])
def test_strays_in_a_third_of_the_ratings_hide_no_burst(kind):
    rows = with_burst(200 * DAY)
    assert caught(pd.concat([with_strays(rows[:-30], kind, len(rows) // 3), rows[-30:]])) == ATTACKERS


def test_a_burst_in_milliseconds_is_found_and_the_summary_counts_the_strays():
    rows = with_burst(200 * DAY)
    detector = AttackDetector().fit(rows.assign(time=rows.time.where(rows.user < 5000, rows.time * 1000)))
    assert flagged(detector) == ATTACKERS
    assert "in the search for bursts: 30" in detector.summary()


def test_dates_of_1970_hide_no_burst():
    rows = with_strays(with_burst(200 * DAY), "zero", 3)
    assert caught(rows.assign(time=pd.to_datetime(rows.time, unit="s"))) == ATTACKERS


def test_an_attack_after_years_of_silence_is_found():
    assert caught(with_burst(4 * YEAR)) == ATTACKERS


@pytest.mark.parametrize("early", [-LAUNCH, -3 * YEAR])
def test_an_early_stray_gives_a_new_item_no_past(early):
    times = [early, *[197 * DAY] * 11, *range(200 * DAY, 201 * DAY, DAY // 150)]
    launch = pd.DataFrame({"user": range(len(times)), "item": 1000, "time": times})
    rows = pd.concat([shop(), launch.assign(rating=np.where(launch.user < 12, 3, 5))])
    assert not caught(rows.assign(time=rows.time + LAUNCH))


@pytest.mark.parametrize(
    "times",
    [
        LAUNCH + shop().time.to_numpy(),
        shop().time.to_numpy() // DAY,
        np.repeat([2019, 2020, 2024], 500),
        np.append(np.arange(0, 7 * DAY, 600), np.arange(YEAR, YEAR + 7 * DAY, 300)),
        LAUNCH + 20 * YEAR * np.random.default_rng(0).random(50_000) ** 0.2,
    ],
    ids=["unix", "days", "years", "two waves", "fast growth"],
)
def test_correct_times_stay_as_they_are(times):
    assert_array_equal(Timeline.of(times, len(times)).repaired(times), times)


def test_other_units_are_converted_to_the_usual_one():
    correct = 1000.0 * (LAUNCH + shop().time.to_numpy())
    times = correct * np.append([1e-3, 1e3, 1e6, 0], np.ones(len(correct) - 4))
    correct[3] = np.nan
    assert_allclose(Timeline.of(times, len(times)).repaired(times), correct, rtol=1e-15)


@pytest.mark.parametrize("kind", STRAYS)
def test_simulated_bursts_keep_to_the_real_period(kind):
    real = shop().assign(time=shop().time + LAUNCH)
    attack = simulate_attack(with_strays(real, kind, 3), kinds="copied", per_target=10, burst=0.01)
    fakes = timed_frame(attack.ratings).join(attack.attackers, "user", "inner")
    assert fakes.time.between(real.time.min(), real.time.max()).all()
    assert fakes.query("item == target").groupby("item").time.agg(np.ptp).max() <= 3.01 * DAY
