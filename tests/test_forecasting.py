"""Live forecasts by the shipped models: which cases, from what, and what is refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tcjax as library
from tcjax import TcjaxError, as_table, load, read_tracks
from tcjax.forecasting.forecaster import Forecaster
from tcjax.store.models import SHIPPED, StoredModel, shipped_models
from tests.samples import as_cma, era5, storm

START = "2016-08-03T00"
VALUES = ["lat", "lon", "wind_ms", "pressure_hpa", "cone_km", "survival"]


@pytest.fixture(scope="module")
def model():
    return load("cliper-wnp")


@pytest.fixture
def fixes():
    return storm(1, "2016-08-01", fixes=20, curve=0.02)


def surface_and_500(times):
    fields = era5(times, levels=[500])
    wind = fields[["u", "v"]].isel(pressure_level=0, drop=True).rename(u="u10", v="v10")
    return xr.merge([fields[["z"]], wind], compat="override")


@pytest.mark.parametrize("name", ["cliper-wnp", "afr-wnp-2016"])
def test_the_command_python_and_evaluate_agree_and_need_no_future(tcjax, fixes, tmp_path, name):
    fixes = fixes.assign(time=fixes["time"] + pd.DateOffset(years=1))
    start, fields = fixes["time"][8], surface_and_500(fixes["time"])
    (tmp_path / "t.txt").write_text(as_cma(fixes))
    fields.to_netcdf(tmp_path / "f.nc")
    sources = "--tracks", tmp_path / "t.txt", "--fields", tmp_path / "f.nc"
    tcjax("forecast", "--model", name, *sources, "--time", start, "--out", tmp_path / "live.csv")
    tcjax("prepare", "--config", "afr_2016", *sources, "--out", tmp_path / "set")
    tcjax(
        "evaluate", "--model", name, "--data", tmp_path / "set", "--split", "all", "--out", tmp_path
    )

    cut = load(name).forecast(fixes[:9], fields.isel(valid_time=slice(9)))
    scored = pd.read_csv(tmp_path / "forecasts.csv")
    scored = scored[
        (scored["model"] == name) & (scored["init_time"] == f"{start:%Y-%m-%dT%H}:00:00Z")
    ]
    live, own_leads = (
        pd.read_csv(tmp_path / "live.csv"),
        {"cliper-wnp": 21, "afr-wnp-2016": 5}[name],
    )
    np.testing.assert_allclose(live[VALUES], as_table(cut)[VALUES], atol=2e-3)
    np.testing.assert_allclose(scored[VALUES], live[VALUES][:own_leads], atol=2e-3)


def test_six_hours_of_bare_positions_are_enough(model, fixes):
    whole = model.forecast(fixes, time=START).sel(lead_h=24)
    bare = model.forecast(fixes.loc[7:8, ["storm_id", "time", "lat", "lon"]]).sel(lead_h=24)
    assert np.isfinite(bare[VALUES].to_dataarray()).all()
    assert abs(bare - whole)[["lat", "lon"]].to_dataarray().max() < 1


def test_by_default_the_living_storms_start_from_their_newest_whole_inputs(fixes):
    over, behind = storm(2, "2016-07-01"), storm(3, "2016-08-01", fixes=19, lat=25)
    forecast = load("cliper-wnp").forecast(pd.concat([over, fixes, behind]))
    assert forecast["init_time"].to_numpy().tolist() == [fixes["time"][19], fixes["time"][18]]
    late = load("afr-wnp-2016").forecast(fixes, surface_and_500(fixes["time"][:18]))
    assert late["init_time"].item() == fixes["time"][17]


def test_each_storm_gets_the_best_model_that_its_inputs_allow(fixes):
    edge, atlantic = (
        storm(2, "2016-08-01", lon=170, fixes=20),
        storm(3, "2016-08-01", lon=310, fixes=20),
    )
    tracks, fields = pd.concat([fixes, edge, atlantic]), surface_and_500(fixes["time"])
    table = as_table(library.forecast(tracks, fields, time=START))
    assert table.groupby("name").agg({"model": "first", "lead_h": "max"}).to_numpy().tolist() == [
        ["afr-wnp-2016", 120],
        ["cliper-wnp", 120],
        ["cliper-global", 120],
    ]


def test_wind_is_converted_to_the_models_period_and_back(model, fixes, caplog):
    ten_minute = fixes.assign(wind_ms=fixes["wind_ms"] * 0.93 / 0.96, wind_period_min=10)
    own, other = (model.forecast(tracks, time=START) for tracks in (fixes, ten_minute))
    np.testing.assert_allclose(other["wind_ms"], own["wind_ms"] * 0.93 / 0.96, rtol=1e-5)
    np.testing.assert_allclose(other["lat"], own["lat"], atol=1e-4)


def test_a_southern_track_mirrors_a_northern_one_unless_basins_are_told_apart(fixes):
    south = fixes.assign(lat=-fixes["lat"], time=fixes["time"] + pd.DateOffset(months=6))
    north, mirrored = (
        load("extrapolation").forecast(t).sel(lead_h=slice(72)) for t in (fixes, south)
    )
    for name, sign in {"lat": -1, "lon": 1, "cone_km": 1}.items():
        np.testing.assert_allclose(sign * mirrored[name], north[name], rtol=1e-5)
    north, mirrored = (load("cliper-global").forecast(t).sel(lead_h=72) for t in (fixes, south))
    assert abs(north["lat"] + mirrored["lat"]) > 0.5


@pytest.mark.parametrize(
    ("name", "change", "request_", "expected"),
    [
        ("cliper-wnp", {"lon": 300}, {}, "outside the region.*cliper-global"),
        ("cliper-wnp", {"lat": -15}, {}, "outside the region.*cliper-global"),
        ("cliper-wnp", {}, {"time": "2016-08-01T00"}, "a fix every 6 h for the 6 h before"),
        ("cliper-wnp", {}, {"time": "2016-08-02T03"}, "The one before is 2016-08-02T00"),
        ("cliper-wnp", {}, {"time": "1999-01-01"}, "run from 2016-08-01T00"),
        ("cliper-wnp", {}, {"time": "01/08/2016"}, "cannot be read"),
        ("cliper-wnp", {}, {"storm": "Strom1"}, "Did you mean Storm1"),
        ("afr-wnp-2016", {}, {}, "needs u10, v10; z at 500 hPa. Give them with `fields=`"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_the_remedy(name, change, request_, expected):
    with pytest.raises(TcjaxError, match=expected):
        load(name).forecast(storm(1, "2016-08-01", **change), **request_)


def test_a_name_that_several_storms_have_needs_a_time_or_an_id(model, fixes):
    tracks = pd.concat([storm(1, "2010-08-01"), fixes])
    with pytest.raises(TcjaxError, match=r"2 storms are called storm1: CMA-2010-01.*CMA-2016-01"):
        model.forecast(tracks, storm="storm1")
    for request in {"storm": "storm1", "time": START}, {"storm": "cma-2016-01"}:
        assert model.forecast(tracks, **request)["storm_id"].item() == "CMA-2016-01"


def test_weights_from_simulated_storms_refuse_real_ones(model, fixes):
    record = model.record.model_copy(update={"simulated": True})
    with pytest.raises(TcjaxError, match="trained on simulated storms"):
        Forecaster(StoredModel(record, model.stored.folder)).forecast(fixes)


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_weights_saw_no_held_out_year(name):
    seen = load(name).stored.seen
    held_out = seen[seen["time"].dt.year.isin([2015, 2016, 2017]) | (seen["time"].dt.year > 2022)]
    assert held_out["storm_id"].nunique() == (19 if name == "afr-wnp-2016" else 0)
    assert (SHIPPED / name / "README.md").is_file()


def test_shipped_weights_are_small_and_hold_no_path():
    files = [path.read_bytes() for path in SHIPPED.rglob("*") if path.is_file()]
    assert sum(map(len, files)) < 15e6
    assert not any(b"successful to /" in content for content in files)


def test_training_storms_are_known_under_another_agencys_ids(tcjax, reference, tmp_path):
    decks = [reference / f"tracks/jtwc/bwp{year}.zip" for year in (2005, 2016)]
    forecast = load("cliper-wnp").forecast(
        read_tracks(decks), storm=["WP192005", "WP162016"], time="all"
    )
    trained_on = forecast["trained_on"].groupby("storm_id").mean()
    assert trained_on.to_series().to_dict() == {"WP162016": 0, "WP192005": 1}

    tcjax("prepare", "--config", "cliper", "--tracks", *decks, "--out", tmp_path / "set")
    data = "--data", tmp_path / "set", "--split", "all", "--out", tmp_path
    assert (
        "storms that cliper-wnp saw in training"
        in tcjax("evaluate", "--model", "cliper-wnp", *data).err
    )
    scored = pd.read_csv(tmp_path / "forecasts.csv")["storm_id"]
    assert scored[scored.str.endswith("2005")].nunique() <= 1  # The CMA has no storm for one.


def test_a_forecast_is_not_saved_over_its_tracks(model, fixes, tmp_path):
    fixes.to_csv(path := tmp_path / "tracks.csv", index=False)
    with pytest.raises(TcjaxError, match="among the inputs"):
        library.save_forecast(model.forecast(path), path, path)
