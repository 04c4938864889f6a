import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcjax.data.features import cliper_features
from tcjax.geo import bearing_deg, great_circle_km
from tcjax.types import Track

DEGREE_KM = 111.19493
latitudes, longitudes = st.floats(-80, 80), st.floats(0, 360)


def test_features_of_a_track_worked_by_hand():
    # From the oldest: 2 degrees west along the equator, a halt, 1 more west, then 4 north.
    lat, lon = [0, 0, 0, 0, 4], [147, 145, 145, 144, 144]
    history = Track(*np.array([[lat], [lon], [[10, 15, 15, 25, 20]], [[0] * 5]], float))
    expected = [
        *(4, 0, 0, 0, 0),
        *(144, 144, 145, 145, 147),
        *(20, 25, 15, 15, 10),
        9,
        *(4, 0, 0, 0),
        *(0, -1, 0, -2),
        *(-5, 10, 0, 5),
        *(16, 5, 4, 5**0.5),
        *(2, 12),
        *(2 * DEGREE_KM * degrees / 36 for degrees in (4, 1, 0, 2)),
        *(0, -90, 0, -90),
        *(90, -180, 0, -180),
        *(4, 1, 0, 2),
        *(90, 0, 0),
    ]
    assert len(expected) == 53
    np.testing.assert_allclose(cliper_features(history, np.array([9]))[0], expected, atol=1e-4)


def test_distances_and_bearings_worked_by_hand():
    assert great_circle_km(0, 179.5, 0, -179.5) == pytest.approx(DEGREE_KM)
    assert great_circle_km(60, 0, 60, 180) == pytest.approx(60 * DEGREE_KM)
    assert bearing_deg(0, 0, 45, 90) == pytest.approx(45)


@given(latitudes, longitudes, latitudes, longitudes)
def test_distance_agrees_with_the_angle_between_vectors(lat1, lon1, lat2, lon2):
    phi, lam = np.radians([lat1, lat2]), np.radians([lon1, lon2])
    a, b = np.column_stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)])
    angle = np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)
    assert great_circle_km(lat1, lon1, lat2, lon2) == pytest.approx(6371 * angle, abs=1e-3)
