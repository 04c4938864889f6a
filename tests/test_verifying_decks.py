"""Other people's forecasts against best tracks, with no config, dataset or model."""

import re

import numpy as np
import pandas as pd
import pytest

from tcjax import TcjaxError, evaluate, load_config, prepare, read_forecasts, read_tracks
from tcjax.geo import KM_PER_DEGREE
from tcjax.plots.page import render_page
from tcjax.sources.techniques import is_late
from tcjax.verification.lagging import lagged_names, with_lag
from tests.samples import storm
from tests.test_report import words

STAGES = "DB", "TD", "TS", "TY", "SS", "EX", "EX"
START = pd.Timestamp("2016-08-01")


def line(number, step, technique, lead_h, north, stage="XX"):
    """Each storm goes a degree north in 6 h, at a longitude of its own."""
    time, lat = START + pd.Timedelta(hours=6 * step), 100 + 10 * step + 10 * lead_h // 6 + north
    start = f"WP, {number:02}, {time:%Y%m%d%H}, 03, {technique}, {lead_h}"
    return f"{start}, {lat}N, 1{number}50E, 50, 990, {stage}\n"


@pytest.fixture
def decks(tmp_path):
    """Seven storms of seven fixes. Each technique is so many tenths of a degree too far north."""
    numbers, north = range(1, 8), {"AVNO": 2, "CONW": 3, "JTWC": 4, "CLP5": 30, "MINE": 9}
    best = (
        line(n, step, "BEST", 0, 0, stage) for n in numbers for step, stage in enumerate(STAGES)
    )
    runs = (
        line(n, step, technique, lead_h, tenths * (lead_h > 0))
        for n in numbers
        for step in range(7)
        for technique, tenths in north.items()
        for lead_h in (0, 12, 24)
    )
    (tmp_path / "b.dat").write_text("".join(best))
    (tmp_path / "a.dat").write_text("".join(runs))
    return {"tracks": tmp_path / "b.dat", "forecasts": tmp_path / "a.dat"}


def test_short_storms_are_scored_while_tropical_with_the_techniques_that_matter(decks):
    scores = evaluate(**decks)
    assert scores.models == ["JTWC", "CONW", "AVNO", "MINE", "extrapolation"]
    # From the second and third fixes, the storm is still tropical or subtropical 12 h on.
    assert scores.table[["lead_h", "n"]].drop_duplicates().to_numpy().tolist() == [[12, 14]]
    np.testing.assert_allclose(
        scores.table["track_km"] / KM_PER_DEGREE, [0.4, 0.3, 0.2, 0.9, 0], atol=1e-4
    )
    assert "minor techniques (`techniques=` chooses others): CLP5" in " ".join(scores.notes)
    every = evaluate(**decks, all_stages=True).table
    assert every[["lead_h", "n"]].drop_duplicates().to_numpy().tolist() == [[12, 28], [24, 14]]


def test_any_two_techniques_are_tested_and_the_headline_has_the_best_rival(decks):
    scores = evaluate(**decks)
    pair = scores.skill.query("model == 'CONW' and baseline == 'MINE' and score == 'track_km'")
    assert pair[["skill_pct", "p_value"]].to_numpy()[0] == pytest.approx([200 / 3, 2 / 2**7])
    # Extrapolation is perfect here, so it is everyone's best rival until the storms bend.
    assert set(scores.against_best_rival.query("model != 'extrapolation'")["baseline"]) == {
        "extrapolation"
    }
    bent = read_tracks(decks["tracks"], stages=True)
    bent["lon"] = bent["lon"] + 0.3 * (bent["time"].dt.hour % 12 == 0)
    page = words(render_page(evaluate(tracks=bent, forecasts=decks["forecasts"])))
    assert "more than its best rival, AVNO (p = 0.016)" in page


def test_a_lagged_model_is_its_newest_run_that_had_arrived(tmp_path):
    rows = [
        ("00", 0, "100N, 1790E"),
        ("00", 24, "140N, 1770W"),
        ("06", 0, "200N, 1790E"),
        ("06", 12, "220N, 1790E"),
    ]
    text = "".join(
        f"WP, 01, 20160801{hour}, 03, AVNO, {lead_h}, {at}, 50\n" for hour, lead_h, at in rows
    )
    (tmp_path / "a.dat").write_text(text)
    runs = read_forecasts(tmp_path / "a.dat")
    lagged = with_lag(runs, lagged_names(runs, ["late"])).sort_values(["init_time", "lead_h"])
    assert set(lagged["model"]) == {"AVNO lagged"}
    assert (
        lagged["valid_time"] - lagged["init_time"] == pd.to_timedelta(lagged["lead_h"], "h")
    ).all()
    found = lagged.assign(hour=lagged["init_time"].dt.hour)[["hour", "lead_h", "lat", "lon"]]
    assert found.to_numpy().tolist() == [
        *([6, lead_h, 11 + lead_h / 6, 180 + lead_h / 6] for lead_h in (0, 6, 12, 18)),
        [12, 0, 21, 179],
        [12, 6, 22, 179],
        [18, 0, 22, 179],
    ]


def test_the_command_lags_and_scores_a_shipped_model_beside_them(tcjax, decks, tmp_path):
    given = (
        "--tracks",
        decks["tracks"],
        "--forecasts",
        decks["forecasts"],
        "--out",
        tmp_path / "out",
    )
    assert "--lag late scores the runs" in tcjax("evaluate", *given).err
    printed = tcjax(
        "evaluate", *given, "--lag", "late", "--techniques", "AVNO", "--model", "cliper-wnp"
    )
    assert "from every initial time" in printed.out
    table = pd.read_csv(tmp_path / "out/scores.csv").query("lead_h == 12").set_index("model")
    assert list(table.index) == ["cliper-wnp", "AVNO lagged", "extrapolation"]
    assert table.loc["AVNO lagged", "track_km"] == pytest.approx(0.2 * KM_PER_DEGREE, abs=0.01)


@pytest.mark.parametrize(
    ("words_", "reason"),
    [
        ("--forecasts a.dat", "either --data or --tracks"),
        ("--tracks b.dat", "nothing to score"),
        ("--tracks b.dat --forecasts a.dat --lag GFS", "no technique called GFS"),
        ("--tracks b.dat --forecasts a.dat --split train", "have no split"),
        ("--tracks b.dat --model afr-wnp-2016", "needs more than --tracks"),
        ("--tracks invest.dat --forecasts a.dat", "Give --all-stages"),
        ("--tracks old.dat --forecasts a.dat", "start at no time of the --tracks"),
    ],
)
def test_what_does_not_go_together_is_refused(
    refusal, decks, tmp_path, monkeypatch, words_, reason
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.dat").write_text(decks["tracks"].read_text().replace("2016", "2011"))
    (tmp_path / "invest.dat").write_text(re.sub(r"\w\w\n", "DB\n", decks["tracks"].read_text()))
    assert reason in refusal("evaluate", *words_.split(), "--out", "out")


@pytest.mark.parametrize(
    "text",
    [
        "66666 0000 2 0001 0000 0 6 Mine 20240101\n"
        "2016080100 2 300 1400 990 20\n2016080106 9 310 1410 990 20\n",
        "66666 1601 002 0001 1601 0 6 MINE 20240101\n"
        "16080100 002 3 300 1400 990\n16080106 002 6 310 1410 990\n",
        "EP012016, MINE, 2,\n20160801, 0000, , SS, 30.0N, 140.0W, 40, 990\n"
        "20160801, 0600, , LO, 31.0N, 141.0W, 40, 990\n",
    ],
    ids=["CMA", "JMA", "HURDAT2"],
)
def test_each_agency_says_when_a_storm_is_tropical(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert read_tracks(tmp_path, stages=True)["tropical"].values.tolist() == [1, 0]
    assert "tropical" not in read_tracks(tmp_path)


def test_stages_are_neither_skipped_in_silence_nor_kept_in_a_dataset(decks):
    with pytest.raises(TcjaxError, match="read without their stages"):
        evaluate(tracks=read_tracks(decks["tracks"]), forecasts=decks["forecasts"])
    staged = read_tracks(storm(1, "2016-08-01"), stages=True)
    assert "tropical" not in prepare(load_config("cliper"), staged).fixes


def test_a_bare_table_of_one_technique_is_scored_at_its_own_lead_times(decks):
    rows = read_forecasts(decks["forecasts"]).query("model != 'JTWC' or lead_h < 24")
    rows = rows[["model", "storm_id", "init_time", "lead_h", "valid_time", "lat", "lon"]]
    scores = evaluate(tracks=decks["tracks"], forecasts=rows, techniques=["JTWC"], all_stages=True)
    assert scores.table[["model", "lead_h"]].to_numpy().tolist() == [
        ["JTWC", 12],
        ["extrapolation", 12],
    ]


def test_members_of_late_models_are_late():
    names = "AP01", "F007", "ECMF member 7", "AEMN", "TJ01", "AVNO lagged", "mine member 1", "OFCL"
    assert list(map(is_late, names)) == [True] * 4 + [False] * 4
