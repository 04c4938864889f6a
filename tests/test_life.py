"""The life stage: what it fills, where forecasts end, and how members behave."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tcjax
from tcjax.cli.forecast_tables import forecast_tables
from tcjax.config import Needs, Training
from tcjax.data.life import (
    HISTORY,
    Origin,
    intensity_of,
    place_features,
    sequence_features,
    storm_features,
)
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.leads import interpolated
from tcjax.forecasting.life import Life, shipped_life
from tcjax.geo import basin_of, great_circle_km
from tcjax.models import Cliper, Extrapolation
from tcjax.models.life import Mixture
from tcjax.models.losses import distance_error_deg
from tcjax.sources.land import is_land, land_share
from tcjax.training.life import LifeSamples, train_life
from tcjax.training.start import starting_variables
from tcjax.types import TYPHOON_MS, Track
from tcjax.verification.selection import all_starts
from tests.samples import samples_of, season_of_storms, storm, targets_along
from tests.test_forecasting import surface_and_500
from tests.test_outputs import drawn, words_of

NAN = np.nan


def steady(lat, lon, north, east, wind_ms=50.0, start="2024-09-01", **more):
    """Five fixes that end at that position."""
    fixes = storm(1, start, 5, lat - 4 * north, lon - 4 * east, north, east)
    return fixes.assign(wind_ms=wind_ms, pressure_hpa=1020 - 1.6 * wind_ms, **more)


INTO_CHINA, AT_SEA = steady(23.5, 116.5, 0.7, -1.2), steady(14, 140, 0.3, -1, 30.0)
INTO_AUSTRALIA = steady(-20, 119.5, -1, 0.4, start="2024-02-01", agency="JTWC", wind_period_min=1)
IN_THE_WESTERLIES = steady(35, 145, 1.6, 3, 35.0, start="2024-10-20")


@pytest.fixture(scope="module")
def into_china():
    return tcjax.forecast(INTO_CHINA, members=300)


def test_land_is_counted_in_a_square_that_may_span_180_degrees():
    lat, lon = np.array([-25, 0, 67.0, 23.0]), np.array([134, 200, 179.5, 120.5])
    shares = land_share(lat, lon, 3)
    assert shares[:2].tolist() == [1, 0]
    offsets = np.arange(-18, 19) / 6 + 0.01
    counted = is_land(lat[:, None, None] + offsets[:, None], lon[:, None, None] + offsets)
    np.testing.assert_allclose(shares, counted.mean((1, 2)), atol=1e-6)


def test_the_oceans_part_along_central_america():
    assert basin_of([20, 12, 15, -15, 15], [265, 265, 88, 88, 130]).tolist() == [
        "AL",
        "EP",
        "IO",
        "SH",
        "WP",
    ]


def test_gaps_are_straight_lines_and_the_last_value_holds():
    assert interpolated(np.array([[0, NAN, NAN, 6, NAN]])).tolist() == [[0, 2, 4, 6, 6]]


def test_a_mixtures_draws_have_its_density():
    mixture = Mixture.of(jax.random.normal(jax.random.key(0), (24,)), (1, 1), (0.3, 0.3))
    draws = np.asarray(mixture.draw(jax.random.normal(jax.random.key(1), (100_000, 3))))
    grid = np.stack(np.mgrid[-15:15:0.1, -25:25:0.1], -1) + 0.05
    mass = 0.01 * np.exp(mixture.log_density(grid, jnp.array([True, True])))
    assert mass.sum() == pytest.approx(1, abs=0.01)
    for point in (0, 0), (1, -1), (-1, 2):
        assert (draws < point).all(1).mean() == pytest.approx(
            mass[(grid < point).all(-1)].sum(), abs=0.01
        )
    first_alone = np.exp(mixture.log_density(jnp.array([0.5, 99]), jnp.array([True, False])))
    parts = stats.norm.pdf(0.5, mixture.mean[:, 0], mixture.std[:, 0])
    assert first_alone == pytest.approx(np.exp(mixture.log_weight) @ parts, rel=1e-4)


def test_stepping_reads_a_fix_as_training_does():
    cases = samples_of(storm(1, "2016-08-01", lon=124), None, Needs())
    origin, ahead = Origin.of(cases, cases.past()), Track(*(x[:, 1:] for x in cases.future().track))
    life, (places, intensity) = shipped_life(), sequence_features(origin, ahead, False)
    state, departure, _ = life.network.apply(life.variables, places, intensity, HISTORY)
    two = Track(*(x[:, :2] for x in cases.future().track))
    fix = place_features(origin.setting, two.lat, two.lon), storm_features(intensity_of(two))
    state = life.network.apply(life.variables, state, *(x[:, 0] for x in fix), method="read")
    stepped = life.network.apply(life.variables, state, method="depart")
    np.testing.assert_allclose(stepped.lasts, departure.lasts[:, 1], atol=1e-4)


@pytest.mark.parametrize("fixes", [INTO_CHINA, INTO_AUSTRALIA], ids=["China", "Australia"])
def test_a_typhoon_weakens_over_land_and_ends_there(fixes):
    forecast = tcjax.forecast(fixes).isel(case=0)
    assert forecast["wind_ms"].sel(lead_h=24) < 25
    assert forecast["pressure_hpa"].sel(lead_h=24) > 980
    assert forecast["end_reason"] == "dissipates over land"
    shown = forecast["lat"].notnull()
    assert (shown == (forecast["survival"] >= 0.2)).all()
    assert forecast["gone_by_h"] == 6 * shown.sum() < 120
    assert (forecast["survival"].diff("lead_h") < 0).all()


@pytest.mark.parametrize(
    "fixes",
    [
        steady(-17.5, 44.6, -0.3, 0.3, 13.0, "2024-03-05", agency="JTWC"),
        steady(19, 255, 0.7, 0.3, 90.0, "2024-10-20", agency="NHC"),
    ],
    ids=["Madagascar", "Mexico"],
)
def test_no_forecast_strengthens_or_stays_strong_over_land(fixes):
    case = tcjax.forecast(fixes, all_leads=True).isel(case=0)
    inland = land_share(case["lat"].values, case["lon"].values, 0.5) > 0.9
    stays, wind_ms = inland[1:] & inland[:-1], case["wind_ms"].values
    assert stays.sum() > 4
    assert (np.diff(wind_ms)[stays] < 1e-4).all()
    assert wind_ms[1:][stays][4] < 25


def test_a_storm_over_warm_sea_strengthens_and_lasts():
    forecast = tcjax.forecast(AT_SEA).isel(case=0)
    assert forecast["wind_ms"].sel(lead_h=48) > 33
    assert (forecast["end_reason"], forecast["lat"].notnull().all()) == ("", True)


def test_rapid_intensification_follows_the_trend_and_needs_a_wind():
    rising = AT_SEA.assign(wind_ms=[18, 20, 25, 30, 38], pressure_hpa=[998, 995, 985, 980, 965])
    chances = [
        tcjax.forecast(fixes)["rapid_intensification"].item()
        for fixes in (rising, INTO_CHINA, AT_SEA.assign(wind_ms=NAN))
    ]
    assert chances[0] > 0.2
    assert chances[1] < 0.01
    assert np.isnan(chances[2])


def test_a_storm_in_the_westerlies_goes_on_east_and_ends():
    forecast = tcjax.forecast(IN_THE_WESTERLIES, all_leads=True).isel(case=0)
    assert forecast["end_reason"] == "is lost in the westerlies"
    assert (forecast["lon"].diff("lead_h") > 0.5).all()


def test_all_leads_keeps_what_the_end_cuts_and_changes_nothing(into_china):
    whole = tcjax.forecast(INTO_CHINA, all_leads=True)
    assert whole["lat"].notnull().all()
    assert whole.where(into_china["lat"].notnull())["wind_ms"].equals(into_china["wind_ms"])


def test_tables_maps_and_files_stop_and_say_why(into_china, tmp_path):
    forecast = into_china.isel(member=slice(20))
    last_h = int(forecast["gone_by_h"].item()) - 6
    words = f"ends before {last_h + 6} h, as the storm most likely dissipates over land"
    assert words in " ".join(str(forecast_tables(forecast)[0].caption).split())
    assert words in " ".join(words_of(drawn(forecast)))
    for suffix in "csv", "dat", "geojson":
        tcjax.save_forecast(forecast, tmp_path / f"f.{suffix}")
    table = pd.read_csv(tmp_path / "f.csv")
    assert (table["lead_h"].max(), set(table["end_reason"])) == (last_h, {"dissipates over land"})
    assert table["survival"].between(0.2, 1).all()
    ends_h = 6 * (forecast["member_lat"].notnull().sum("lead_h")[0].values - 1)
    deck = tcjax.read_forecasts(tmp_path / "f.dat")
    assert deck.groupby("model")["lead_h"].max().tolist() == [*ends_h, last_h]
    assert deck["wind_ms"].notna().all()
    features = [
        x["properties"] for x in json.loads((tmp_path / "f.geojson").read_text())["features"]
    ]
    assert [x["lead_h"][-1] for x in features if x["kind"] == "member"] == list(ends_h)


def test_a_storm_that_is_all_but_gone_has_a_table_a_map_and_files(tmp_path):
    forecast = tcjax.forecast(INTO_CHINA, members=3)
    for name in "lat", "lon", "wind_ms", "pressure_hpa", "cone_km", "member_lat", "member_lon":
        forecast[name] = forecast[name].where(forecast["lead_h"] == 0)
    assert forecast_tables(forecast)[0].row_count == 1
    for suffix in "csv", "dat", "geojson", "nc", "png":
        tcjax.save_forecast(forecast, tmp_path / f"f.{suffix}")
    tcjax.save_strikes(forecast, tmp_path / "s.png")
    assert tcjax.landfall(forecast)["probability"].tolist() == [0]


def test_members_end_as_often_as_the_forecast_says_and_weaken_inland(into_china):
    case = into_china.isel(case=0)
    lat, lon, wind_ms = (case[f"member_{x}"].to_numpy() for x in ("lat", "lon", "wind_ms"))
    lives = ~np.isnan(lat)
    assert (lives[:, 1:] <= lives[:, :-1]).all()
    np.testing.assert_allclose(lives.mean(0), case["survival"], atol=0.2)
    inland = lives & (land_share(np.nan_to_num(lat), np.nan_to_num(lon), 3) == 1)
    assert inland.sum() > 100
    assert wind_ms[inland].max() < TYPHOON_MS
    assert np.nanmin(wind_ms) >= 5


@pytest.mark.parametrize("model", ["cliper-wnp", "extrapolation"])
def test_members_centre_on_the_track_fill_the_cone_and_keep_their_course(model):
    case = tcjax.forecast(AT_SEA, model=model, members=2000).isel(case=0).sel(lead_h=[6, 24, 48])
    off_km = great_circle_km(case["member_lat"], case["member_lon"], case["lat"], case["lon"])
    inside = (off_km <= case["cone_km"]).sum("member") / off_km.count("member")
    assert inside.to_numpy() == pytest.approx(2 / 3, abs=0.07)
    middle = case.median("member")
    off_km = great_circle_km(middle["member_lat"], middle["member_lon"], case["lat"], case["lon"])
    assert (off_km < 0.25 * case["cone_km"]).all()
    assert case["member_lat"].to_pandas().corr().loc[24, 48] > 0.8


@pytest.mark.parametrize(
    "fixes", [IN_THE_WESTERLIES, steady(3, 140, -0.2, -1, 20.0)], ids=["fast", "low"]
)
def test_no_member_outruns_a_storm_or_crosses_the_equator(fixes):
    case = tcjax.forecast(fixes, members=2000).isel(case=0)
    lat, lon = case["member_lat"].to_numpy(), case["member_lon"].to_numpy()
    assert np.nanmax(great_circle_km(lat[:, 1:], lon[:, 1:], lat[:, :-1], lon[:, :-1])) < 6 * 111
    assert 0 < np.nanmin(lat) < np.nanmax(lat) < 70


@pytest.mark.parametrize("wind_ms", [13.0, 60.0])
@pytest.mark.parametrize("blank", ["wind_ms", "pressure_hpa"])
def test_members_agree_with_the_forecast_whatever_is_blank(wind_ms, blank):
    fixes = steady(17, 132, 0.3, -1, wind_ms)
    fixes[blank] = NAN
    case = tcjax.forecast(fixes, members=100).isel(case=0).sel(lead_h=6)
    assert case["member_wind_ms"].median() == pytest.approx(case["wind_ms"], abs=3)
    assert case["member_pressure_hpa"].median() == pytest.approx(case["pressure_hpa"], abs=6)


def test_a_forecast_without_its_chances_is_still_saved(into_china, tmp_path):
    for suffix in "csv", "dat", "geojson", "svg":
        tcjax.save_forecast(into_china[[*Track._fields, "cone_km"]], tmp_path / f"f.{suffix}")
    assert len(list(tmp_path.iterdir())) == 4


def test_a_member_is_the_same_in_any_ensemble(into_china):
    other = pd.concat([AT_SEA.assign(storm_id="other"), INTO_CHINA])
    few = tcjax.forecast(other, members=5)
    few = few.isel(case=few["storm_id"].values != "other")
    for name in "member_lon", "member_wind_ms":
        np.testing.assert_allclose(few[name], into_china[name][:, :5], atol=0.01)


def test_the_stage_keeps_a_models_values_and_joins_up_with_them():
    cases = samples_of(storm(1, "2016-08-01"), None, Needs())[:1]
    own = Forecaster.untrained(Extrapolation()).forecast_cases(cases)
    blank = own.assign(
        wind_ms=own["wind_ms"].where(own["lead_h"] == 0), pressure_hpa=own["pressure_hpa"] * NAN
    )

    def fill(forecast):
        return shipped_life().fill(forecast, Origin.of(cases, cases.past())).isel(case=0)

    assert fill(own)[["wind_ms", "pressure_hpa"]].equals(
        own.isel(case=0)[["wind_ms", "pressure_hpa"]]
    )
    stage = fill(blank)
    blank["wind_ms"][0, 4] = stage["wind_ms"][4] + 8
    moved = (fill(blank) - stage).sel(lead_h=[12, 24, 48])
    np.testing.assert_allclose(moved["wind_ms"], [4, 8, 8 / np.e], atol=1e-3)
    np.testing.assert_allclose(moved["pressure_hpa"], -1.5 * moved["wind_ms"], atol=1e-3)


def test_a_forecast_ends_where_a_models_own_wind_dies():
    forecast = tcjax.forecast(AT_SEA.assign(wind_ms=4.0), model="extrapolation")
    assert forecast["gone_by_h"].item() == 6
    assert "wind falls under 5" in " ".join(str(forecast_tables(forecast)[0].caption).split())


def test_a_short_model_goes_on_to_120_h_without_a_jump():
    fixes = storm(1, "2024-08-01", curve=0.02)
    model, fields = tcjax.load("afr-wnp-2016"), surface_and_500(fixes["time"])
    forecast = model.forecast(fixes, fields, time=fixes["time"][8]).isel(case=0)
    assert forecast["position_by"].values.tolist() == ["afr-wnp-2016"] * 5 + ["cliper-wnp"] * 16
    assert forecast["lead_h"].values.tolist() == list(range(0, 121, 6))
    steps = forecast[["lat", "lon"]].diff("lead_h")
    assert abs(steps.diff("lead_h")).to_dataarray().max() < 0.35
    assert (forecast["cone_km"].diff("lead_h") > 0).all()


def test_a_model_of_one_lead_keeps_it_and_gets_the_others():
    model = Forecaster.untrained(Extrapolation(leads_h=(24,)))
    both = pd.concat([AT_SEA, steady(15, 310, 0.3, -1, storm_id="Atlantic")])
    forecast = model.forecast(both).set_index(case="storm_id").sel(case=["CMA-2024-01", "Atlantic"])
    assert forecast["position_by"][:, 3:5].values.tolist() == [
        [name, "extrapolation"] for name in ("cliper-wnp", "cliper-global")
    ]
    caption = forecast_tables(model.forecast(AT_SEA))[0].caption
    assert "positions at 6, 12, 18 h and after 24 h are filled in by cliper-wnp" in caption
    np.testing.assert_allclose(forecast["lon"].sel(lead_h=24), [136, 306], atol=1e-3)
    np.testing.assert_allclose(forecast["lon"].sel(lead_h=12), [138, 308], atol=0.2)
    assert forecast["cone_km"].isnull().all()


def test_a_storm_that_ends_coasts_on_for_the_loss():
    # It goes a degree north a step, and ends after 24 h. At 36 h the forecast is 2 degrees short.
    targets = targets_along([0, 1, 2, 3, 4, 0, 0], [0] * 7, [True] * 5 + [False] * 2)
    offsets = {24: jnp.array([[4.0, 0]]), 36: jnp.array([[4.0, 0]])}
    assert distance_error_deg(offsets, targets) == pytest.approx(0, abs=0.002)
    expected = 0.5 * 2 * 24 / 36 / 1.5
    assert distance_error_deg(offsets, targets, 0.5) == pytest.approx(expected, abs=0.002)
    gap = targets_along([0, 1, 2, 3, 4, 0, 0, 7], [0] * 8, [True] * 5 + [False] * 2 + [True])
    assert distance_error_deg(offsets, gap, 0.5) == pytest.approx(0, abs=0.002)


def test_a_first_release_config_takes_every_weight_of_the_shipped_model():
    old = Cliper(leads_h=tuple(range(6, 121, 6)), widths=(192, 192), real_time=True)
    shipped = tcjax.load("cliper-wnp")
    variables = starting_variables(shipped.config.override({"model": old}), shipped)
    jax.tree.map(np.testing.assert_array_equal, variables, shipped.variables)


def test_a_forecast_in_training_sees_no_true_wind_and_a_member_learns_each_step():
    model = tcjax.load("cliper-wnp")
    cases = all_starts(samples_of(storm(1, "2010-08-01"), None, model.record.needs))
    samples = LifeSamples.of(model, cases, rough=False)
    places, intensity, outcomes = samples.example(np.random.default_rng(0))
    is_forecast = places[:, -1, 2] > 0
    assert 0 < is_forecast.sum() < len(cases)
    assert not intensity[is_forecast, HISTORY:].any()
    assert np.nanmean(outcomes.step[~is_forecast], (0, 1)) == pytest.approx([1, -2], abs=0.5)
    assert outcomes.median[is_forecast][0, :3].tolist() == [[1, -2], [2, -4], [3, -6]]
    # The last but one fix lasts one step more, and no further.
    np.testing.assert_array_equal(outcomes.lasts[-2, :3], [1, 0, NAN])


def test_training_learns_and_leaves_the_withheld_years_out(tmp_path):
    model = tcjax.load("cliper-wnp")
    cases = all_starts(samples_of(season_of_storms(), None, model.record.needs))
    train_life(
        [(model, cases)], tmp_path, recipe=Training(epochs=8, batch_size=32, learning_rate=0.02)
    )
    life = Life(tmp_path)
    assert set(life.seen["time"].dt.year) == {2010, 2011}
    forecast = life.fill(model.forecast_cases(cases), Origin.of(cases, cases.past()))
    # Each of these storms gains 1 m/s a step.
    assert (forecast["wind_ms"][:, 4] - forecast["wind_ms"][:, 0]).median() == pytest.approx(
        4, abs=1
    )
