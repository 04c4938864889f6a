"""The cone, on made-up errors whose distribution is known."""

import numpy as np
import pandas as pd
import pytest

from tcjax.config import Needs
from tcjax.data.cases import Cases
from tcjax.data.prepare import dataset_of_fixes
from tcjax.forecasting.result import as_forecast, with_cone
from tcjax.forecasting.spread import HeldOut, Spread
from tcjax.geo import KM_PER_DEGREE, great_circle_km
from tcjax.types import Prediction
from tests.samples import samples_of, storm

LEADS_H = 6, 12, 18, 24
TWO_THIRDS_SIGMAS = np.sqrt(2 * np.log(3))
"""The radius that holds two thirds of a round normal distribution."""


@pytest.fixture(scope="module")
def fitted():
    """Storms that drift from their forecasts steadily: 20 km a step at 5N, and 60 at 25N."""
    storms = (
        storm(1, "2001-01-01", fixes=1500, lat=lat, north=0, east=-0.1).assign(storm_id=str(lat))
        for lat in (5.0, 25.0)
    )
    fixes = pd.concat(storms).assign(wind_ms=30.0, pressure_hpa=980.0)
    samples = samples_of(fixes, None, Needs())
    past = samples.past()
    lat = past.track.lat[:, -1:]
    sigma_km = 10 + 2 * lat
    drift = np.random.default_rng(0).normal(0, sigma_km, (len(samples), 2)) / KM_PER_DEGREE
    drift[:, 1:] /= np.cos(np.radians(lat))
    # Each sample gets a future of its own, as a storm that begins at its initial fix.
    steps, own = np.arange(5), samples.initial_fixes.rename_axis("case").reset_index()
    true_lat, true_lon = (x[:, -1:] + drift[:, [i]] * steps for i, x in enumerate(past.track[:2]))
    own = own.loc[own.index.repeat(5)].assign(lat=true_lat.ravel(), lon=true_lon.ravel())
    own["storm_id"] = own.pop("case").astype(str)
    own["time"] += np.tile(steps, len(samples)) * np.timedelta64(6, "h")
    samples = Cases.at_every_fix(dataset_of_fixes(own, None, Needs()), Needs())[::5]
    still = Prediction(dict.fromkeys(LEADS_H, np.zeros((len(samples), 2))))
    forecast = as_forecast("made up", samples, past, still)
    return samples, past, forecast, Spread.fit([HeldOut(samples, past, forecast)]), sigma_km[:, 0]


def test_the_cone_follows_the_case_and_holds_two_thirds(fitted):
    samples, past, forecast, spread, sigma_km = fitted
    cone_km = with_cone(forecast, spread, spread.course(samples, past, forecast))[
        "cone_km"
    ].to_numpy()
    ratio = cone_km[:, 1:] / np.outer(TWO_THIRDS_SIGMAS * sigma_km, [1, 2, 3, 4])
    assert ratio.mean(0) == pytest.approx(1, abs=0.05)
    assert ratio.std() < 0.1
    error_km = great_circle_km(forecast["lat"], forecast["lon"], *samples.future().track[:2])
    assert (error_km <= cone_km)[:, 1:].mean("case").to_numpy() == pytest.approx(2 / 3, abs=0.01)


def test_the_cone_never_shrinks_with_lead_time(fitted):
    samples, past, forecast, spread, _ = fitted
    course = spread.course(samples, past, forecast)
    swapped = spread._replace(weights=spread.weights[[0, 2, 1, 3]]).cone_km(course)
    np.testing.assert_allclose(swapped, spread.cone_km(course)[:, [0, 2, 2, 3]], rtol=0.02)


def test_crps_is_that_of_a_normal_distribution_and_beats_a_spread_by_lead(fitted):
    samples, past, forecast, spread, sigma_km = fitted
    course = spread.course(samples, past, forecast)
    by_case, by_lead = (
        spread.crps_km(course, samples, flag)[:, 0].mean() for flag in (True, False)
    )
    # E|X - y| - E|X - X'| / 2, where both differences are round normals of 2 sigma^2.
    assert by_case == pytest.approx(np.sqrt(np.pi) / 2 * sigma_km.mean(), rel=0.04)
    assert by_case < 0.99 * by_lead
