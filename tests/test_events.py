"""The verification of chances: Brier skill and reliability, against sums worked by hand."""

import numpy as np
import pandas as pd
import pytest

import tcjax
from tcjax.config import Needs
from tcjax.plots.page import render_page
from tcjax.types import Track
from tcjax.verification.events import Tallies, Tally, tally_life, tally_members
from tests.samples import samples_of, storm
from tests.test_strikes import ensemble

NAN = np.nan


def scored(entries):
    tallies = Tallies()
    for entry in entries:
        tallies.add("model", *entry)
    return tallies.scores().set_index("event"), tallies.reliability().set_index("event")


def test_batches_add_up_to_one_brier_skill_and_one_table():
    batches = [([0.95, 0.95, 0.25], [True, False, False]), ([0.0], [False])]
    scores, tenths = scored(
        ("x", 24, Tally.of(*map(np.array, each), len(each[0]))) for each in batches
    )
    # The frequency is a quarter, so always saying so has a squared error of 4 * 3 / 16.
    skill = 1 - (0.05**2 + 0.95**2 + 0.25**2) / 0.75
    assert scores.loc["x", "n":].tolist() == pytest.approx([4, 2.15, 1, skill])
    np.testing.assert_allclose(tenths.loc[:, "from":], [[0.2, 1, 0.25, 0], [0.9, 2, 0.95, 0.5]])


def test_a_storm_that_has_gone_neither_lasted_nor_intensified():
    forecast = ensemble([[10.0] * 5], 140.0).isel(case=[0, 0, 0])
    forecast = forecast.assign(
        survival=0.5 + 0 * forecast["lat"], rapid_intensification=("case", [0.4, 0.2, 0.1])
    )
    wind_ms = np.array([[20, 25, 30, 33, 35], [20, 25, 30, 33, 34], [20, 40, NAN, NAN, NAN]])
    scores, _ = scored(tally_life(forecast, Track(*[wind_ms] * 4)))
    np.testing.assert_allclose(scores.loc[:, "n":"seen"], [[3, 1.5, 2], [3, 0.7, 1]])


def test_strikes_count_each_grid_point_that_the_storm_starts_clear_of():
    # Along 10N, 120 km reach the rows at 9, 10 and 11N. One member of two is right, as a typhoon.
    lon = 150 + np.arange(5.0)
    forecast = ensemble([[10.0] * 5, [10, NAN, NAN, NAN, NAN]], lon)
    truth = Track(*(np.full((1, 5), x) for x in (10.0, lon, 20.0, 990.0)))
    scores, _ = scored(tally_members(forecast, truth))
    points = 4 * 3 + 1 - 1  # To 154E in each row, and 155E at 10N, but for 151E there.
    assert scores.loc[:, "expected":"seen"].to_numpy().tolist() == [
        [points / 2, points],
        [points / 2, points],
        [points / 2, 0],
        [0, 0],
    ]


def test_the_report_verifies_every_start_and_scoring_keeps_every_lead(tmp_path):
    # They come ashore in China, and go on for days.
    fixes = pd.concat(storm(i, f"2016-0{i}-01", 24, 22.0, 122.0, 0.3, -0.7) for i in (7, 8, 9))
    scores = tcjax.evaluate("cliper-wnp", samples_of(fixes, None, Needs()).dataset)
    own = scores.forecasts.query("model == 'cliper-wnp'")
    assert own["survival"].min() < 0.2
    assert set(own.groupby(["storm_id", "init_time"])["lat"].count()) == {21}
    survival = scores.events.query("event == 'survival' and lead_h == 24").iloc[0]
    assert (survival["n"], survival["seen"]) == (3 * 23, 3 * 19)
    errors = scores.errors.query("model == 'cliper-wnp' and lead_h == 6 and true_lon < 117")
    assert errors["wind_land_error_ms"].equals(errors["wind_error_ms"])
    assert scores.errors.query("true_lon > 118.2")["wind_land_error_ms"].isna().all()
    page = render_page(scores)
    for words in "Reliability of the chance of strike", "Brier skill: survival", "error over land":
        assert words in page
    assert "reliability_strike.svg" in {
        path.name for path in scores.save(tmp_path, formats=["svg"])
    }


def test_the_stage_is_not_scored_on_storms_that_it_was_trained_on(reference):
    dataset = tcjax.prepare(tcjax.load_config("cliper"), reference / "tracks/cma/CH2012BST.txt")
    model = tcjax.load("cliper-wnp")
    model.stored.__dict__["seen"] = model.stored.seen[
        :0
    ]  # As if its own training had been others'.
    scores = tcjax.evaluate(model, dataset, split="all")
    assert scores.forecasts.query("model == 'cliper-wnp' and lead_h > 0")["wind_ms"].isna().all()
    assert scores.events.empty
    assert "life stage was trained" in " ".join(scores.notes)
