import numpy as np
import pandas as pd
import pytest

from tcjax.config import Needs
from tcjax.forecasting.forecaster import Forecaster
from tcjax.store.models import SHIPPED, StoredModel
from tcjax.store.records import ModelRecord
from tcjax.verification.homogeneous import homogeneous
from tcjax.verification.intervals import ByStorm
from tcjax.verification.scores import case_errors, with_initial_intensity
from tcjax.verification.selection import label_models
from tests.samples import as_cma, samples_of, storm

DEGREE_KM = 111.19493


@pytest.fixture
def scored(tcjax, tmp_path):
    def score(fixes):
        (tmp_path / "tracks.txt").write_text(as_cma(fixes))
        data, out = tmp_path / "set", tmp_path / "out"
        tcjax("prepare", "--config", "cliper", "--tracks", tmp_path / "tracks.txt", "--out", data)
        tcjax("evaluate", "--model", "extrapolation", "--data", data, "--out", out)
        return [
            pd.read_csv(out / f"{name}.csv") for name in ("scores", "scores_by_year", "forecasts")
        ]

    return score


@pytest.mark.parametrize("hemisphere", [1, -1])
def test_scores_worked_by_hand(scored, hemisphere):
    # Latitude goes as 0.1 t^2, so extrapolation misses by 0.1 k (k + 1) degrees after k steps.
    curving = storm(1, "2015-07-01", fixes=12, east=0)
    curving["lat"] = hemisphere * (5 + 0.1 * np.arange(12) ** 2)
    straight = storm(2, "2016-12-30", fixes=12, lon=183.0).assign(storm_id="CMA-2016-30")
    scores, by_year, _ = scored(pd.concat([curving, straight, storm(3, "2001-07-01")]))

    assert list(scores.columns[:4]) == ["model", "lead_h", "n", "track_km"]
    assert scores["n"].tolist() == [8, 8, 8, 8, 6, 4, 2]
    at_24 = scores.set_index("lead_h").loc[24]
    assert at_24["track_km"] == pytest.approx(DEGREE_KM, abs=0.01)
    assert at_24[["lat_mae_deg", "lat_rmse_deg"]].tolist() == pytest.approx([1, 2**0.5], abs=1e-3)
    assert at_24[["lon_mae_deg", "wind_mae_ms", "pressure_mae_hpa"]].tolist() == [0, 4, 8]
    assert at_24[["wind_bias_ms", "pressure_bias_hpa"]].tolist() == [-4, 8]
    assert at_24["along_bias_km"] == pytest.approx(-DEGREE_KM, abs=0.01)
    assert at_24["data"] == "real"
    yearly = by_year[by_year["lead_h"] == 24].set_index("year")["track_km"].to_dict()
    assert yearly == pytest.approx({2015: 2 * DEGREE_KM, 2016: 0}, abs=0.01)


def test_forecasts_start_with_the_fix_and_keep_names_as_text(scored):
    *_, forecasts = scored(storm(1, "2015-07-01").assign(name=r"=$\bad$[/x]"))
    columns = "model,storm_id,name,init_time,lead_h,valid_time,lat,lon,wind_ms,pressure_hpa,cone_km"
    assert ",".join(forecasts.columns) == f"{columns},survival"
    assert forecasts["lead_h"].tolist() == list(range(0, 73, 6)) * 6
    assert forecasts.loc[0, "lat":"pressure_hpa"].tolist() == [16.2, 138, 25, 992]
    assert forecasts.loc[4, "name":"lon"].tolist() == [
        r"'=$\bad$[/x]",
        *("2015-07-02T00:00:00Z", 24, "2015-07-03T00:00:00Z", 17.4, 136),
    ]


def errors_of(fixes, **forecast):
    """Of forecasts of the second fix, from the first."""
    start, end = fixes["time"][:2]
    rows = {"storm_id": fixes["storm_id"][0], "init_time": start, "valid_time": end, "lead_h": 6}
    blank = dict.fromkeys(["wind_ms", "pressure_hpa", "cone_km"], np.nan)
    return case_errors(pd.DataFrame(rows | blank | forecast), fixes)


@pytest.mark.parametrize(
    ("start", "motion", "miss", "along", "cross"),
    [
        ((15, 140), (1, 0), (1, 0), 1, 0),
        ((-15, 140), (-1, 0), (1, 0), -1, 0),
        # East is to the right of a storm going north, and to the left of one going south.
        ((59, 140), (1, 0), (0, 1), 0, 0.5),
        ((-59, 140), (-1, 0), (0, 1), 0, -0.5),
        ((0, 180.5), (0, -1), (1, 0), 0, 1),
        ((0, 178.5), (0, 1), (0, 1), 1, 0),
        ((0, 359.5), (0, 1), (-1, -1), -1, 1),
        ((15, 140), (0, 0), (1, 0), np.nan, np.nan),
    ],
)
def test_along_is_positive_ahead_and_cross_to_the_right(start, motion, miss, along, cross):
    fixes = storm(1, "2015-07-01", 3, *start, *motion)
    fixes.loc[2, ["lat", "lon"]] = 30, 100  # Where it goes afterwards makes no difference.
    fixes["lon"] %= 360
    lat, lon = np.sum([start, motion, miss], axis=0)
    errors = errors_of(fixes, lat=[lat], lon=lon % 360)
    np.testing.assert_allclose(
        errors.loc[0, ["along_error_km", "cross_error_km"]].astype(float) / DEGREE_KM,
        [along, cross],
        atol=0.005,
    )


def test_a_cone_holds_the_outcomes_within_its_radius():
    fixes = storm(1, "2015-07-01", north=1, east=0)
    errors = errors_of(fixes, lat=17, lon=140, cone_km=[111, 112, np.nan])
    np.testing.assert_array_equal(errors["in_cone"], [0, 1, np.nan])


@pytest.mark.parametrize(
    ("knots", "name"),
    [
        (33, "under 34 kt"),
        (34, "34 to 63 kt"),
        (64, "64 to 95 kt"),
        (96, "96 kt or more"),
        (np.nan, "wind unknown"),
    ],
)
def test_intensity_is_that_of_the_start(knots, name):
    fixes = storm(1, "2015-07-01", fixes=2).assign(wind_ms=[knots * 1852 / 3600, 25])
    errors = with_initial_intensity(errors_of(fixes, lat=[15], lon=140), fixes)
    assert errors["intensity"].tolist() == [name]


def test_each_lead_is_scored_where_all_that_have_it_do():
    nan = np.nan
    errors = pd.DataFrame(
        [
            *[("a", case, lead_h, 1, 1) for case in "xyz" for lead_h in (6, 12)],
            *[("wind alone", "x", 12, nan, 1), ("wind alone", "y", 12, nan, 1)],
            *[("b", "x", 12, 1, 1), ("b", "y", 12, 1, nan), ("b", "z", 12, 1, 1)],
            *[("c", "x", 6, 1, nan), ("c", "y", 6, nan, nan), ("c", "z", 6, 1, nan)],
        ],
        columns=["model", "storm_id", "lead_h", "error_km", "wind_error_ms"],
    ).assign(init_time=0, valid_time=0, pressure_error_hpa=nan, wind_land_error_ms=1)

    def cases(column):
        rows = homogeneous(errors).dropna(subset=column)
        return rows.groupby(["lead_h", "model"])["storm_id"].sum().to_dict()

    assert cases("error_km") == {(6, "a"): "xz", (6, "c"): "xz", (12, "a"): "xy", (12, "b"): "xy"}
    assert cases("wind_land_error_ms") == cases("wind_error_ms")
    assert cases("wind_error_ms") == {
        (6, "a"): "xz",
        **{(12, model): "x" for model in ("a", "b", "wind alone")},
    }


def paired(gains_km, cases=50):
    """A model that beats a baseline's 100 km by so much on each case of each storm."""
    base = pd.DataFrame({"storm_id": np.repeat(range(len(gains_km)), cases), "error_km": 100.0})
    base = base.assign(init_time=base.index, lead_h=24, model="base")
    new = base.assign(model="new", error_km=100 - np.repeat(gains_km, cases))
    by_storm = ByStorm(pd.concat([new, base]), ["track_km"])
    return by_storm.compare({("new", "track_km"): [("base", "track_km")]}).iloc[0]


def test_the_paired_test_counts_storms_and_not_cases():
    # Of the 64 ways to sign six storms, only all-plus and all-minus give so large a total.
    test = paired([10] * 6)
    assert test["n":].tolist() == pytest.approx([300, 6, 10, 10, 10, -10, -10, -10, 2 / 64])
    # With one storm lost, the 2 * 6 ways that have one odd sign do too.
    assert paired([10] * 5 + [-10])["p_value"] == 14 / 64
    # Winning 14 of 20 has a two-sided binomial probability of 0.115.
    assert paired([10] * 14 + [-10] * 6)["p_value"] == pytest.approx(0.115, abs=0.02)

    too_few = paired([10] * 5, cases=1000)
    assert too_few["skill_pct"] == 10
    assert too_few[["skill_pct_low", "difference_high", "p_value"]].isna().all()


def test_a_shipped_model_keeps_its_name_beside_a_run_of_that_name(tmp_path):
    record = ModelRecord(name="any", architecture="cliper", settings={}, needs=Needs())
    paths = [SHIPPED.resolve() / "cliper-wnp", tmp_path / "runs/cliper-wnp", tmp_path / "runs/afr"]
    labels = label_models([Forecaster(StoredModel(record, path)) for path in paths])
    assert labels == ["cliper-wnp", "runs/cliper-wnp", "afr"]


def test_datasets_that_disagree_on_a_storm_are_refused(refusal, tmp_path):
    for name, lat in ("a", 15), ("b", 16):
        samples_of(storm(1, "2015-07-01", lat=lat), None, Needs(), tmp_path / name)
    data = ["--data", tmp_path / "a", tmp_path / "b"]
    message = refusal("evaluate", "--model", "extrapolation", *data, "--out", tmp_path)
    assert "disagree on CMA-2015-01" in message
