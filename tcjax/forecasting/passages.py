"""When tracks first come near places, and where they first come ashore.

A track runs straight from one fix to the next, with its wind changing steadily, up to its end.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tcjax.geo import EARTH_RADIUS_KM, wrap_degrees
from tcjax.sources.land import is_land

_TRACKS_AT_ONCE = 256
_LENGTH_CLASS_KM = 80
_LOOKS_ASHORE = 12
"""Each step of a track is searched for land at this many points."""


class Paths(NamedTuple):
    """Tracks from one initial time, (track, lead), with NaN after each one's end."""

    leads_h: NDArray
    lat: NDArray
    lon: NDArray
    wind_ms: NDArray

    @classmethod
    def of_members(cls, forecast: xr.Dataset) -> list[Self]:
        """Return the members of each of a forecast's cases, or of its only one."""
        lat = forecast["member_lat"]
        arrays = lat, forecast["member_lon"], forecast.get("member_wind_ms", np.nan * lat)
        shape = -1, lat.sizes["member"], lat.sizes["lead_h"]
        values = np.stack(
            [x.transpose(..., "member", "lead_h").values.reshape(shape) for x in arrays], 1
        )
        leads_h = forecast["lead_h"].to_numpy()
        placed = ~np.isnan(values[:, 0]).all(1)
        return [cls(leads_h[at], *case[..., at]) for case, at in zip(values, placed, strict=True)]


class Passages(NamedTuple):
    """The first time that a track is near a place, for each pair that ever is."""

    place: NDArray
    lead_h: NDArray

    def count_by(self, places: NDArray, leads_h: NDArray) -> NDArray:
        """Return how many tracks have come near by then, for sorted places and lead times."""
        is_wanted, width = np.isin(self.place, places), len(leads_h) + 1
        cells = places.searchsorted(self.place) * width + leads_h.searchsorted(self.lead_h)
        counts = np.bincount(cells[is_wanted], minlength=len(places) * width)
        return counts.reshape(-1, width)[:, :-1].cumsum(1)


class Neighbourhoods:
    """The circles of one radius around some places."""

    def __init__(self, lat: NDArray, lon: NDArray, radius_km: float) -> None:
        self.count, self._tree = len(lat), _tree_of(_in_space_km(lat, lon))
        self._chord_km = 2 * EARTH_RADIUS_KM * np.sin(radius_km / (2 * EARTH_RADIUS_KM))

    def passages(self, paths: Paths, least_winds_ms: Sequence[float] = (0,)) -> list[Passages]:
        """Return, for each wind, when tracks are first inside with that wind or more."""
        found: list[list[Passages]] = [[] for _ in least_winds_ms]
        # The first step has no length, so that a storm that is inside at the start counts.
        before = np.r_[0, : len(paths.leads_h) - 1]
        for first in range(0, len(paths.lat), _TRACKS_AT_ONCE):
            lat, lon, wind_ms = (
                x[first : first + _TRACKS_AT_ONCE].astype(float) for x in paths[1:]
            )
            track, fix = np.nonzero(~np.isnan(lat + lat[:, before]))
            points = _in_space_km(lat, lon)
            step, place, enters, leaves = self._crossings(
                points[track, before[fix]], points[track, fix]
            )
            track, fix = track[step], fix[step]
            from_h, to_h = paths.leads_h[before[fix]], paths.leads_h[fix]
            for least_ms, parts in zip(least_winds_ms, found, strict=True):
                rises, falls = _while_at_least(
                    least_ms, wind_ms[track, before[fix]], wind_ms[track, fix]
                )
                share = np.maximum(enters, rises)
                is_in = share <= np.minimum(leaves, falls)
                lead_h = from_h + share * (to_h - from_h)
                parts.append(self._first(track[is_in], place[is_in], lead_h[is_in]))
        return [Passages(*map(np.concatenate, zip(*parts, strict=True))) for parts in found]

    def share_by(self, passages: Passages, leads_h: NDArray, tracks: int) -> NDArray:
        """Return the share of that many tracks that has come near by then, (place, lead)."""
        return passages.count_by(np.arange(self.count), leads_h) / tracks

    def _crossings(self, start: NDArray, end: NDArray) -> tuple[NDArray, ...]:
        """Return steps, the places that they pass, and from and to what share of the step."""
        pairs = np.concatenate([np.empty((2, 0), int), *self._candidates(start, end)], axis=1)
        step, place = pairs
        way, offset = (end - start)[step], start[step] - self._tree.data[place]
        # The roots of |offset + share * way| = radius.
        a, b, c = (np.einsum("ij,ij->i", *x) for x in [(way, way), (way, offset), (offset, offset)])
        a = a.clip(1e-9)
        square = b**2 - a * (c - self._chord_km**2)
        root = np.sqrt(square.clip(0))
        enters, leaves = ((-b - root) / a).clip(min=0), ((-b + root) / a).clip(max=1)
        near = (square >= 0) & (enters <= leaves)
        return step[near], place[near], enters[near], leaves[near]

    def _candidates(self, start: NDArray, end: NDArray) -> Iterator[NDArray]:
        """Yield steps and places that may be near. Long steps, which reach further, go apart."""
        classes = np.ceil(np.linalg.norm(end - start, axis=1) / _LENGTH_CLASS_KM)
        for length in np.unique(classes):
            steps = np.flatnonzero(classes == length)
            reach_km = self._chord_km + length * _LENGTH_CLASS_KM / 2
            middles = _tree_of((start[steps] + end[steps]) / 2)
            pairs = middles.sparse_distance_matrix(self._tree, reach_km, output_type="ndarray")
            yield np.stack([steps[pairs["i"]], pairs["j"]])

    def _first(self, track: NDArray, place: NDArray, lead_h: NDArray) -> Passages:
        pairs, pair_of = np.unique(track * self.count + place, return_inverse=True)
        np.minimum.at(first_h := np.full(len(pairs), np.inf), pair_of, lead_h)
        return Passages(pairs % self.count, first_h)


class Landfalls(NamedTuple):
    """Where the centre first passes from sea to land, for each track that does."""

    lead_h: NDArray
    lat: NDArray
    lon: NDArray
    wind_ms: NDArray

    @classmethod
    def of(cls, paths: Paths) -> Self:
        """Return the landfalls of some tracks. The wind is that of the last fix before."""
        shares = np.arange(1, _LOOKS_ASHORE + 1) / _LOOKS_ASHORE

        def finely(values: NDArray, change: NDArray) -> NDArray:
            later = values[:, :-1, None] + change[..., None] * shares
            return np.hstack([values[:, :1], later.reshape(len(values), -1)])

        leads_h = np.broadcast_to(paths.leads_h, paths.lat.shape)
        lead_h, lat = (finely(values, np.diff(values)) for values in (leads_h, paths.lat))
        lon = finely(paths.lon, wrap_degrees(np.diff(paths.lon)))
        land = is_land(*map(np.nan_to_num, (lat, lon))) & ~np.isnan(lat)
        ashore = land & ~np.hstack([land[:, :1], land[:, :-1]])
        track = np.flatnonzero(ashore.any(1))
        at = track, ashore[track].argmax(1)
        wind_ms = paths.wind_ms[track, (at[1] - 1) // _LOOKS_ASHORE]
        return cls(lead_h[at], lat[at], lon[at] % 360, wind_ms)


def _tree_of(points: NDArray) -> Any:
    from scipy.spatial import KDTree  # It is slow to import, and most forecasts have no places.

    return KDTree(points, balanced_tree=False)


def _in_space_km(lat: NDArray, lon: NDArray) -> NDArray:
    phi, east = np.radians(lat), np.radians(lon)
    axes = np.cos(phi) * np.cos(east), np.cos(phi) * np.sin(east), np.sin(phi)
    return EARTH_RADIUS_KM * np.stack(axes, -1)


def _while_at_least(least_ms: float, before: NDArray, after: NDArray) -> tuple[NDArray, NDArray]:
    """Return from and to what share of each step the wind is that strong."""
    if not least_ms:
        return np.zeros(len(before)), np.ones(len(before))
    before = np.where(np.isnan(before), after, before)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (least_ms - before) / (after - before)
    is_strong_before, is_strong_after = before >= least_ms, after >= least_ms
    rises = np.select([is_strong_before, is_strong_after], [0, share], 2)
    return rises, np.where(is_strong_after, 1, np.nan_to_num(share))
