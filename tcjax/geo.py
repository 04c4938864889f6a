"""Arithmetic on the sphere. Angles are in degrees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Numbers = Any
"""It is a number, or an array of NumPy's, pandas' or xarray's."""

EARTH_RADIUS_KM = 6371.0
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180
KNOT_MS = 1852 / 3600
GRAVITY_MS2 = 9.80665
EARTH_ROTATION = 7.292e-5
"""The Earth turns by this many radians a second."""


def wrap_degrees(angle: Numbers) -> NDArray:
    """Return the same angle from -180 up to 180, which is the short way round."""
    return (np.asarray(angle) + 180) % 360 - 180


def great_circle_km(lat1: Numbers, lon1: Numbers, lat2: Numbers, lon2: Numbers) -> NDArray:
    """Return the distance between two positions, by the haversine formula."""
    phi1, phi2, delta = np.radians(lat1), np.radians(lat2), np.radians(np.subtract(lon2, lon1))
    haversine = (
        np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin(delta / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))


def bearing_deg(lat1: Numbers, lon1: Numbers, lat2: Numbers, lon2: Numbers) -> NDArray:
    """Return the direction from the first position to the second, clockwise from north."""
    phi1, phi2, delta = np.radians(lat1), np.radians(lat2), np.radians(np.subtract(lon2, lon1))
    east = np.sin(delta) * np.cos(phi2)
    north = np.cos(phi1) * np.sin(phi2) - np.sin(phi1) * np.cos(phi2) * np.cos(delta)
    return np.degrees(np.arctan2(east, north))


def destination(
    lat: Numbers, lon: Numbers, bearing: Numbers, distance_km: Numbers
) -> tuple[NDArray, NDArray]:
    """Return where a great circle leads from a position. The longitude is from 0 to 360."""
    phi, theta, arc = np.radians(lat), np.radians(bearing), np.divide(distance_km, EARTH_RADIUS_KM)
    sine = np.sin(phi) * np.cos(arc) + np.cos(phi) * np.sin(arc) * np.cos(theta)
    east = np.arctan2(np.sin(theta) * np.sin(arc) * np.cos(phi), np.cos(arc) - np.sin(phi) * sine)
    return np.degrees(np.arcsin(np.clip(sine, -1, 1))), (np.degrees(east) + lon) % 360


def is_within(lat: Numbers, lon: Numbers, *box: float) -> NDArray:
    """Return whether a position is in a box of south, north, west and east, running eastward."""
    south, north, west, east = box
    lat, lon = np.asarray(lat), np.asarray(lon)
    return (south <= lat) & (lat <= north) & ((lon - west) % 360 <= east - west)


def basin_of(lat: Numbers, lon: Numbers) -> NDArray:
    """Return ATCF's code for the basin that each position is in."""
    lat, lon = np.asarray(lat), np.asarray(lon) % 360
    # The oceans meet along Central America.
    atlantic_from = np.interp(lat, [8, 9, 13, 17, 18], [283, 277, 274, 265, 260])
    edges_passed = np.searchsorted([30, 100, 180, 220], lon, "right") + (lon >= atlantic_from)
    northern = np.array(["AL", "IO", "WP", "CP", "EP", "AL"])[edges_passed]
    return np.where(lat < 0, np.where((lon > 290) | (lon < 20), "SL", "SH"), northern)


def describe_position(lat: float, lon: float) -> str:
    """Return a position as forecasters write it, such as "14.2N 128.4E"."""
    east = float(wrap_degrees(lon))
    return f"{abs(lat):.1f}{'NS'[int(lat < 0)]} {abs(east):.1f}{'EW'[east < 0]}"


def standard_height_m(level_hpa: Numbers) -> NDArray:
    """Return the height of a pressure level in the standard atmosphere's troposphere."""
    return 44_331 * (1 - (np.asarray(level_hpa) / 1013.25) ** 0.1903)
