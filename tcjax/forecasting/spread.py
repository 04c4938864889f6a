"""Any model's uncertainty, learnt from its errors on storms that it did not train on.

The cone's radius is a log-linear function of the case. An error, divided by that radius and turned
along and across the forecast's course, is taken for a draw from a multivariate t, for the CRPS.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.data.cases import Cases, Past
from tcjax.data.examples import fill_intensity
from tcjax.data.features import season
from tcjax.data.mirror import Mirror
from tcjax.geo import bearing_deg, great_circle_km, wrap_degrees
from tcjax.types import STEP_H

CONE_SHARE = 2 / 3

_LEAST_CASES = 10
_SHRINKAGE_CASES = 300
"""With this many cases, the cone depends on the case half as much as they suggest."""
_ROUGHNESS_STRESS = 1.5
"""Five fixes tell a rough track from a smooth one poorly, so a plain regression gives the first too
narrow a cone, and the second too wide. For the slopes, noise counts this much more than it did."""
_DEGREES_OF_FREEDOM = 10
_SCALING_DRAWS, _CRPS_MEMBERS = 2000, 256


class HeldOut(NamedTuple):
    """Cases that a model did not train on, the past that it was given, and its forecast.

    Attributes:
        is_rough: Whether all the fixes of that past were moved, as real time moves them.
    """

    cases: Cases
    past: Past
    forecast: xr.Dataset
    is_rough: bool = False


class Course(NamedTuple):
    """Forecast positions, (case, lead), with southern storms mirrored into the north.

    Attributes:
        heading_deg: It is (case, 1), over the first day or as near to it as there are lead times.
        covariates: What the cone's radius depends on, (case, lead, covariate).
    """

    leads_h: NDArray
    lat: NDArray
    lon: NDArray
    heading_deg: NDArray
    mirror: Mirror
    covariates: NDArray

    @classmethod
    def of(cls, cases: Cases, past: Past, forecast: xr.Dataset, leads: NDArray) -> Self:
        """Return the course, at those lead times, of a forecast that was made from that past."""
        mirror = Mirror.of(past, cases.needs)
        past = mirror.past(past)
        history = fill_intensity(past.track)
        lat, lon = (forecast[name].sel(lead_h=leads).to_numpy() for name in ("lat", "lon"))
        lat, start = mirror.negate(lat), (history.lat[:, -1:], history.lon[:, -1:])
        heading_deg = bearing_deg(*start, lat, lon)[:, [abs(leads - 24).argmin()]]

        # How far the recent fixes zigzag: much, if they are real-time ones or the storm is weak.
        bends = np.hypot(*(np.diff(x[:, -5:], 2) for x in history[:2]))
        roughness = pd.DataFrame(bends).mean(axis=1).to_numpy()[:, None]
        wind_ms, days = history.wind_ms[:, -1:], leads / 24
        covariates = [
            lat,
            np.maximum(lat - 25, 0),
            start[0],
            np.log(100 + great_circle_km(*start, lat, lon) / days),
            np.tanh(wrap_degrees(lon - start[1]) / days / 4),
            np.tanh((lat - start[0]) / days / 4),
            np.log(np.nan_to_num(roughness, nan=0.3) + 0.1),
            np.isnan(roughness),
            np.isnan(history.lat[:, -5:]).mean(1, keepdims=True),
            np.log(np.nan_to_num(wind_ms, nan=25) + 5),
            np.isnan(wind_ms),
            *season(past.month).T[..., None],
        ]
        stacked = np.stack(np.broadcast_arrays(*covariates), -1)
        return cls(leads, lat, lon, heading_deg, mirror, stacked)

    def misses_km(self, cases: Cases) -> NDArray:
        """Return how far the truth is ahead and to the right, (case, lead, 2), or else NaN."""
        rows = cases.future_rows(self.leads_h.max() // STEP_H)[:, self.leads_h // STEP_H]
        true_lat, true_lon = (cases.dataset.values(name, rows) for name in ("lat", "lon"))
        ends = self.lat, self.lon, self.mirror.negate(true_lat), true_lon
        turn = np.radians(bearing_deg(*ends) - self.heading_deg)
        return great_circle_km(*ends)[..., None] * np.stack([np.cos(turn), np.sin(turn)], -1)


class Spread(NamedTuple):
    """A model's cone, and the distribution of its errors.

    Attributes:
        leads_h: The lead times that it covers.
        weights: Those of the logarithm of the cone's radius in km, (lead, 1 + covariate).
        limits: The range that it was fitted on, (2, lead, covariate). Beyond it the cone is fixed.
        typical_km: The radius of a cone that depends on the lead time alone.
        factor: A square root of the covariance of errors in radii, (2 lead, 2 lead).
    """

    leads_h: NDArray
    weights: NDArray
    limits: NDArray
    typical_km: NDArray
    factor: NDArray

    @classmethod
    def fit(cls, held_out: Sequence[HeldOut]) -> Self | None:
        """Return the spread of some forecasts. A lead time with too few outcomes gets no cone."""
        has_position = held_out[0].forecast["lat"].notnull().all("case")
        leads_h = has_position["lead_h"][has_position].to_numpy()[1:]
        courses = [(Course.of(*each[:3], leads_h), each.cases) for each in held_out]
        covariates = np.concatenate([course.covariates for course, _ in courses])
        misses = np.concatenate([course.misses_km(cases) for course, cases in courses])
        enough = (~np.isnan(misses[..., 0])).sum(0) >= _LEAST_CASES
        if not enough.any():
            return None
        leads_h, covariates, misses = leads_h[enough], covariates[:, enough], misses[:, enough]
        error_km = np.maximum(np.hypot(misses[..., 0], misses[..., 1]), 1)

        limits = np.quantile(covariates, [0.001, 0.999], axis=0)
        covariates = covariates.clip(*limits)
        rough = np.concatenate([np.full(len(each.cases), each.is_rough) for each in held_out])
        by_lead = zip(covariates.swapaxes(0, 1), error_km.T, strict=True)
        weights = np.array([_fit_radius(*each, rough) for each in by_lead])
        in_radii = misses / _radius_km(weights, covariates)[..., None]
        covariance = pd.DataFrame(in_radii.reshape(len(misses), -1)).cov().fillna(0)
        # Each pair of leads has its own cases, so the estimate need not be positive definite.
        variances, directions = np.linalg.eigh(covariance)
        factor = directions * np.sqrt(variances.clip(1e-9)) @ directions.T
        return cls(leads_h, weights, limits, np.nanquantile(error_km, CONE_SHARE, 0), factor)

    def covers(self, forecast: xr.Dataset) -> bool:
        """Return whether it has any of a forecast's leads."""
        return bool(np.isin(self.leads_h, forecast["lead_h"]).any())

    def course(self, cases: Cases, past: Past, forecast: xr.Dataset) -> Course:
        """Return a forecast's course at the lead times that both have."""
        return Course.of(cases, past, forecast, np.intersect1d(self.leads_h, forecast["lead_h"]))

    def cone_km(self, course: Course) -> NDArray:
        """Return the radius that holds two thirds of outcomes, (case, lead). It never shrinks."""
        at = self.leads_h.searchsorted(course.leads_h)
        radius_km = _radius_km(self.weights[at], course.covariates.clip(*self.limits[:, at]))
        return np.maximum.accumulate(radius_km, axis=1)

    def crps_km(self, course: Course, cases: Cases, by_case: bool = True) -> NDArray:
        """Return the CRPS of a position, (case, lead): E|X - y| - E|X - X'| / 2."""
        at = self.leads_h.searchsorted(course.leads_h)
        radius_km = self.cone_km(course) if by_case else self.typical_km[at]
        outcomes = (course.misses_km(cases) / radius_km[..., None]) @ [1, 1j]
        scores = []
        for outcome, draws in zip(
            outcomes.T, (self._draws(course, _CRPS_MEMBERS) @ [1, 1j]).T, strict=True
        ):
            between = abs(draws[:, None] - draws).sum() / (len(draws) * (len(draws) - 1))
            scores.append(abs(outcome[:, None] - draws).mean(1) - between / 2)
        return radius_km * np.transpose(scores)

    def _draws(self, course: Course, count: int) -> NDArray:
        """Return errors in radii, (member, lead, 2), in opposite pairs around the forecast."""
        pairs, size = max(-(-count // 2), _SCALING_DRAWS), len(self.factor)
        normal = np.random.default_rng(0).standard_normal((pairs, size + _DEGREES_OF_FREEDOM))
        draws = normal[:, :size] @ self.factor / np.linalg.norm(normal[:, size:], axis=1)[:, None]
        draws = draws.reshape(pairs, -1, 2)
        draws /= np.quantile(np.linalg.norm(draws[:_SCALING_DRAWS], axis=-1), CONE_SHARE, 0)[
            :, None
        ]
        draws = np.stack([draws, -draws], 1).reshape(2 * pairs, -1, 2)
        return draws[:count, self.leads_h.searchsorted(course.leads_h)]


def _fit_radius(covariates: NDArray, error_km: NDArray, rough: NDArray) -> NDArray:
    """Return a ridge regression of the errors' logarithm, raised to hold two thirds of them."""
    x, y, rough = (each[~np.isnan(error_km)] for each in (covariates, np.log(error_km), rough))
    stress = _ROUGHNESS_STRESS * rough * (y[rough].mean() - y[~rough].mean()) if rough.any() else 0
    scale = np.where(x.std(0) > 1e-6, x.std(0), np.inf)
    z = (x - x.mean(0)) / scale
    ridge = z.T @ z + _SHRINKAGE_CASES * np.eye(len(scale))
    slopes = np.linalg.solve(ridge, z.T @ (y + stress)) / scale
    return np.r_[np.quantile(y - x @ slopes, CONE_SHARE), slopes]


def _radius_km(weights: NDArray, covariates: NDArray) -> NDArray:
    return np.exp(weights[:, 0] + (covariates * weights[:, 1:]).sum(-1))
