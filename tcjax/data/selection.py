"""What to take from a user's fields, and what to say if they fall short."""

import math
from typing import NamedTuple

import pandas as pd
import xarray as xr

from tcjax.config import Channel, Extent, FieldGroup, Needs
from tcjax.data.dataset import describe_channels
from tcjax.errors import TcjaxError


class Selection(NamedTuple):
    """One variable, on the wanted levels."""

    field: xr.DataArray
    channels: list[Channel]
    """One a level."""
    extent: Extent
    """The smallest that serves every group that the variable is in."""
    covers: pd.Series
    """Whether it has each fix's time."""


def select_fields(fields: xr.Dataset | None, needs: Needs, fixes: pd.DataFrame) -> list[Selection]:
    wanted = list(dict.fromkeys(c for group in needs.fields.values() for c in group.channels))
    if not wanted:
        return []
    if fields is None:
        raise TcjaxError(f"the config needs {describe_channels(wanted)}. Give them with --fields.")
    held = _level_indices(fields)
    if absent := [channel for channel in wanted if channel not in held]:
        raise TcjaxError(
            f"the fields lack {describe_channels(absent)}. "
            f"They hold {describe_channels(list(held))}.\n"
            "Add files that have the rest, or change the config's variables and levels."
        )

    # A variable is cut once around the storms, and once over an area, if groups want both.
    users: dict[tuple[str, bool], list[FieldGroup]] = {}
    for group in needs.fields.values():
        for name in group.variables:
            users.setdefault((name, bool(group.area_deg)), []).append(group)

    selections = []
    for (variable, _), groups in users.items():
        channels = [
            c for c in wanted if c.variable == variable and any(c in g.channels for g in groups)
        ]
        field = fields[variable]
        if field.ndim == 4:
            field = field[:, [held[channel] for channel in channels]]
        selections.append(
            Selection(field, channels, _enclosing(groups), _covers(field, fixes["time"]))
        )
    return selections


def _enclosing(groups: list[FieldGroup]) -> Extent:
    if not groups[0].area_deg:
        step_deg = math.gcd(*(group.step_deg for group in groups))
        return Extent(radius_deg=max(group.radius_deg for group in groups), step_deg=step_deg)
    south, north, west, east = zip(*(group.area_deg for group in groups), strict=True)
    step = math.gcd(*(round(1e4 * group.area_step_deg) for group in groups)) / 1e4
    return Extent(area_deg=(min(south), max(north), min(west), max(east)), area_step_deg=step)


def _level_indices(fields: xr.Dataset) -> dict[Channel, int]:
    """Every channel that the fields hold, and its place along its variable's levels."""
    indices: dict[Channel, int] = {}
    for name, field in fields.data_vars.items():
        levels = field[field.dims[1]].astype(int).to_numpy().tolist() if field.ndim == 4 else [None]
        indices |= {Channel(str(name), level): i for i, level in enumerate(levels)}
    return indices


def _covers(field: xr.DataArray, fix_times: pd.Series) -> pd.Series:
    field_times = pd.Series(field[field.dims[0]].to_numpy())
    covers = fix_times.isin(field_times)
    if not covers.any():
        spans = [f"{t.min():%Y-%m-%d} to {t.max():%Y-%m-%d}" for t in (field_times, fix_times)]
        raise TcjaxError(
            f"the fields cover none of the storms: {field.name} runs from {spans[0]}, the tracks "
            f"from {spans[1]}.\nGive fields at 00, 06, 12 and 18 UTC on the storms' days."
        )
    return covers
