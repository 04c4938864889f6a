import numpy as np
import pandas as pd
import pytest

from tcjax.config import Needs
from tcjax.verification.scores import mean_scores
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
    assert at_24["data"] == "real"
    yearly = by_year[by_year["lead_h"] == 24].set_index("year")["track_km"].to_dict()
    assert yearly == pytest.approx({2015: 2 * DEGREE_KM, 2016: 0}, abs=0.01)


def test_forecasts_start_with_the_fix_and_keep_names_as_text(scored):
    *_, forecasts = scored(storm(1, "2015-07-01").assign(name=r"=$\bad$[/x]"))
    columns = "model,storm_id,name,init_time,lead_h,valid_time,lat,lon,wind_ms,pressure_hpa,cone_km"
    assert ",".join(forecasts.columns) == columns
    assert forecasts["lead_h"].tolist() == list(range(0, 73, 6)) * 6
    assert forecasts.loc[0, "lat":"pressure_hpa"].tolist() == [16.2, 138, 25, 992]
    assert forecasts.loc[4, "name":"lon"].tolist() == [
        r"'=$\bad$[/x]",
        *("2015-07-02T00:00:00Z", 24, "2015-07-03T00:00:00Z", 17.4, 136),
    ]


def test_wind_is_compared_only_where_every_model_has_it():
    errors = pd.DataFrame(
        {
            "model": ["a", "a", "b", "b", "no wind", "no wind"],
            "storm_id": ["one", "two"] * 3,
            "wind_error_ms": [1, 50, -2, np.nan, np.nan, np.nan],
        }
    ).assign(
        init_time=0, lead_h=24, error_km=0, lat_error_deg=0, lon_error_deg=0, pressure_error_hpa=0
    )
    np.testing.assert_array_equal(mean_scores(errors)["wind_mae_ms"], [1, 2, np.nan])


def test_datasets_that_disagree_on_a_storm_are_refused(refusal, tmp_path):
    for name, lat in ("a", 15), ("b", 16):
        samples_of(storm(1, "2015-07-01", lat=lat), None, Needs(), tmp_path / name)
    data = ["--data", tmp_path / "a", tmp_path / "b"]
    message = refusal("evaluate", "--model", "extrapolation", *data, "--out", tmp_path)
    assert "disagree on CMA-2015-01" in message
