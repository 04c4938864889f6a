"""This module puts each label of a map where it hides the least.

Obstacles have costs, and are not absolute. A storm that loops or stalls leaves no clear room, and a
label must then hide a town sooner than the track.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely  # type: ignore[import-untyped]
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text
from numpy.typing import ArrayLike, NDArray

from tcjax.plots.figures import INK

_TOWN: dict[str, Any] = {"color": "#454134", "zorder": 4}
_HALO = [withStroke(linewidth=2, foreground="white", alpha=0.7)]
_BESIDE = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, -1]])
_DIRECTIONS = np.exp(2j * np.pi * np.arange(24) / 24).view(float).reshape(-1, 2)
_GAPS_PT = np.arange(14, 200, 12)
_FORBIDDEN, _HIGH = 10_000, 500


class _Obstacle(NamedTuple):
    """An obstacle's costs are how many points further a label would go to leave it clear."""

    shape: shapely.Geometry
    box_cost: float
    leader_cost: float
    gives_way: tuple[Artist, ...] = ()


class Labels:
    """This labels axes that have their final size and limits. Points are given as (lon, lat)."""

    def __init__(self, axes: Axes, track: ArrayLike) -> None:
        """`track` is the line that the labels belong to."""
        self.axes, self.pt_per_pixel = axes, 72 / axes.figure.dpi
        self.frame = shapely.box(*np.multiply(axes.bbox.extents, self.pt_per_pixel))
        self.obstacles: list[_Obstacle] = []
        self.avoid(track)
        self.track = self.obstacles[0].shape

    def avoid(self, points: ArrayLike, clearance_pt: float = 6, cost: float = _HIGH) -> None:
        """Keep labels off the line through these points, unless that costs more than `cost`."""
        on_page = self._on_page(points)
        line = shapely.linestrings([*on_page, on_page[-1]]).buffer(clearance_pt)
        shapely.prepare(line)
        self.obstacles.append(_Obstacle(line, cost, cost / 8))

    def name_town(self, place: NDArray, name: str) -> None:
        """Draw a dot at `place` with `name` beside it, if there is room. A label may hide it."""
        anchor = self._on_page(place)[0]
        if not (dot := shapely.Point(anchor).buffer(3)).within(self.frame):
            return
        text, half = self._write(place, name, fontsize=7.5, path_effects=_HALO, **_TOWN)
        offsets = (half + 3) * _BESIDE
        boxes = _boxes(anchor + offsets, half + 1)
        free = np.flatnonzero(self._box_costs(boxes) < 50)
        if not len(free):
            text.remove()
            return
        text.xyann = offsets[free[0]]
        artists = text, *self.axes.plot(*place, "o", ms=2.5, **_TOWN)
        cost = 50 + max(0, 150 - 3 * dot.distance(self.track))  # Those in the storm's way matter.
        self.obstacles.append(_Obstacle(boxes[free[0]].union(dot), cost, cost / 4, artists))

    def call_out(self, place: NDArray, words: str, bold: bool = False) -> None:
        """Draw `words` in a box, with a leader line to `place`."""
        text, half = self._write(
            place,
            words,
            color=INK,
            fontsize=8.5,
            fontweight="bold" if bold else "normal",
            bbox={"boxstyle": "round,pad=0.25", "fc": "white", "ec": "#aab4bd", "lw": 0.5},
            arrowprops={"arrowstyle": "-", "color": INK, "lw": 0.6, "shrinkA": 0, "shrinkB": 4},
            zorder=9 - len(self.obstacles) / 1000,  # A leader passes under the earlier boxes.
        )
        anchor, half = self._on_page(place)[0], half + 4
        gaps = np.repeat(_GAPS_PT, len(_DIRECTIONS))
        directions = np.tile(_DIRECTIONS, (len(_GAPS_PT), 1))
        offsets = directions * (gaps + 1 / (abs(directions) / half).max(1))[:, None]
        boxes = _boxes(anchor + offsets, half)
        # A leader starts clear of its own track, so that only true crossings count against it.
        leaders = shapely.linestrings(anchor + np.stack([10 * directions, offsets], 1))
        cost = (
            gaps * (1 + gaps / 200)
            + self._box_costs(boxes)
            + self._touches(leaders) @ [obstacle.leader_cost for obstacle in self.obstacles]
            + 3 * shapely.length(shapely.intersection(leaders, self.track))
            - 0.8 * shapely.distance(boxes, self.track).clip(max=25)
        )
        text.xyann = offsets[best := cost.argmin()]
        for obstacle in self.obstacles:
            if obstacle.shape.intersects(boxes[best]):
                for artist in obstacle.gives_way:
                    artist.set_visible(False)
        self.obstacles.append(_Obstacle(boxes[best], _FORBIDDEN, _HIGH))
        self.obstacles.append(_Obstacle(leaders[best], _HIGH, _HIGH / 4))

    def _write(self, place: NDArray, words: str, **style: Any) -> tuple[Annotation, NDArray]:
        """Return the new text, and half its width and height."""
        style |= {
            "textcoords": "offset points",
            "ha": "center",
            "va": "center",
            "parse_math": False,
        }
        text = self.axes.annotate(words, tuple(place), (0, 0), **style)
        return text, np.multiply(Text.get_window_extent(text).size, self.pt_per_pixel / 2)

    def _box_costs(self, boxes: NDArray) -> NDArray:
        covering = self._touches(boxes) @ [obstacle.box_cost for obstacle in self.obstacles]
        return covering + _FORBIDDEN * ~shapely.contains(self.frame, boxes)

    def _touches(self, shapes: NDArray) -> NDArray:
        """Return whether each shape touches each obstacle, as (shape, obstacle)."""
        return shapely.intersects([x.shape for x in self.obstacles], shapes[:, None])

    def _on_page(self, points: ArrayLike) -> NDArray:
        return self.axes.transData.transform(np.reshape(points, (-1, 2))) * self.pt_per_pixel


def _boxes(centres: NDArray, half: NDArray) -> NDArray:
    return shapely.box(*(centres - half).T, *(centres + half).T)
