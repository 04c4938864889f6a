"""This module shades a map by the chance that the centre passes near each point."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from tcjax.forecasting.passages import Neighbourhoods, Paths
from tcjax.forecasting.writers.storms import CaseForecast
from tcjax.geo import KM_PER_DEGREE

_LEVELS = 0.05, 0.1, 0.2, 0.4, 0.6, 0.8
_SHADES = "#fdf3c0", "#fbd987", "#f6a95f", "#e9704f", "#c53c5c", "#7d2270"
_OPACITY = 0.7
_MOST_POINTS = 220


def draw_strike_chances(axes: Axes, case: CaseForecast, radius_km: float) -> None:
    """Shade where a strike is likely by the last lead time, and bring that into the frame."""
    lat, lon = case.members[:2]
    reach_deg = 2 * radius_km / KM_PER_DEGREE + 0.5
    edges = [np.nanquantile(x, [0.001, 0.999]) + np.array([-1, 1]) * reach_deg for x in (lat, lon)]
    step_deg = max(reach_deg / 10, np.ptp(edges, axis=1).max() / _MOST_POINTS)
    (south, north), (west, east) = edges[0].clip(-85, 85), edges[1]
    grid_lat, grid_lon = np.mgrid[south:north:step_deg, west:east:step_deg]
    circles = Neighbourhoods(grid_lat.ravel(), grid_lon.ravel(), radius_km)
    (passages,) = circles.passages(Paths(case.member_leads_h, *case.members[:3]))
    chance = circles.share_by(passages, case.member_leads_h[-1:], len(lat)).reshape(grid_lat.shape)
    framed = axes.dataLim.frozen()
    axes.contourf(
        grid_lon, grid_lat, chance, [*_LEVELS, 1.01], colors=_SHADES, alpha=_OPACITY, zorder=0.5
    )
    axes.dataLim.set(framed)
    axes.update_datalim(np.stack([grid_lon, grid_lat], -1)[chance >= _LEVELS[0]])


def strike_key() -> dict[str, Patch]:
    """Return each shade by its words."""
    ranges = zip(_LEVELS, [*_LEVELS[1:], 1], _SHADES, strict=True)
    return {
        f"{100 * a:.0f} to {b:.0%}": Patch(color=shade, alpha=_OPACITY) for a, b, shade in ranges
    }
