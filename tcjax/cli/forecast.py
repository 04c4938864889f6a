"""`tcjax forecast`."""

import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from cyclopts import Parameter

import tcjax
from tcjax.cli import options
from tcjax.console import print_tables
from tcjax.errors import TcjaxError
from tcjax.types import STRIKE_RADIUS_KM

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

_STRIKE_MEMBERS = 2000


def forecast(
    *,
    tracks: options.Tracks,
    fields: options.Fields | None = None,
    model: options.Run | None = None,
    storm: list[str] | None = None,
    time: str | None = None,
    out: Sequence[Path] = (),
    place: Annotated[Sequence[tuple[str, str]], Parameter(metavar="LAT LON")] = (),
    places: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    radius_km: Annotated[float, Parameter(metavar="N")] = STRIKE_RADIUS_KM,
    strikes_out: Sequence[Path] = (),
    landfall: bool = False,
    members: options.Count = 0,
    all_leads: bool = False,
    knots: bool = False,
    trust_fixes: bool = False,
    diagnostics: bool = False,
    imports: options.Imports = (),
    **reading: Unpack[options.TrackOptions],
) -> None:
    """Forecast storms, with a shipped model or your own.

    Args:
        model: A run's folder, or a shipped model's name. The default is the best that fits.
        storm: Names or ids. The default is every storm that is alive at the initial time.
        time: The initial time in UTC, as 2016-09-12T00, or `all`. The default is the newest.
        out: Files to write, and not a table: .csv, .nc, .dat (a-deck), .geojson, .png, .pdf, .svg.
        place: Print the chance that the centre passes near this place, and when.
        places: The same for a CSV or xlsx table of places, with the headings name, lat and lon.
        radius_km: How near that is.
        strikes_out: Files for that chance: a .csv by place and lead, or a .png, .pdf or .svg map.
        landfall: Print the chance, place and time of the next landfall. Places add that too.
        members: How many ensemble members to add.
        all_leads: Go on after the storm has most likely gone.
        knots: Show wind in knots, in the table and on the map.
        trust_fixes: Forecast from fixes that look mistyped.
        diagnostics: Add the reconstructed fields and the attention maps to a .nc file.
    """
    import pandas as pd

    from tcjax.cli.forecast_tables import forecast_tables, landfall_table, strikes_table
    from tcjax.config import Needs, Simulation
    from tcjax.data.prepare import read_sources
    from tcjax.forecasting.request import ALL, read_time, select_storms
    from tcjax.forecasting.strike import check_radius
    from tcjax.reports.forecasts import check_output, check_strikes_output
    from tcjax.sources.files import check_not_inputs

    sites = tcjax.read_places([_read_place(*words) for words in place])
    if places:
        sites = pd.concat([tcjax.read_places(places, encoding=reading.get("encoding")), sites])
    check_radius(radius_km)
    for path in out:
        check_output(path, members=members)
    if twice := {path.resolve() for path in out} & {path.resolve() for path in strikes_out}:
        raise TcjaxError(f"--out and --strikes-out both name {twice.pop().name}. Rename one.")
    if diagnostics and not any(path.suffix.lower() == ".nc" for path in out):
        raise TcjaxError("--diagnostics are written to netCDF alone. Add --out forecast.nc.")
    check_not_inputs([*out, *strikes_out], [*tracks, *(fields or []), *filter(None, [places])])
    options.run_imports(imports)
    loaded = tcjax.load(model) if model else None
    needs = loaded.record.needs if loaded else Needs()
    fixes, simulated_fields = read_sources(tracks, None, needs, Simulation(), **reading)
    storms = select_storms(fixes, storm, read_time(time))["storm_id"].nunique()
    for path in out:
        check_output(path, storms=storms)
    for path in strikes_out:
        check_strikes_output(path, len(sites), storms, hindcast=read_time(time) == ALL)

    wants_chances = len(sites) > 0 or bool(strikes_out) or landfall
    result = tcjax.forecast(
        fixes,
        fields or simulated_fields,
        model=loaded,
        storm=storm,
        time=time,
        members=max(members, _STRIKE_MEMBERS) if wants_chances else members,
        trust_fixes=trust_fixes,
        diagnostics=diagnostics,
        all_leads=all_leads,
    )
    if time is None:
        _report_ages(result, fixes)
    tables = [] if out else forecast_tables(result, knots)
    choices: dict[str, Any] = {"knots": knots, "places": sites, "radius_km": radius_km}
    if wants_chances:
        tables += [strikes_table(result, sites, radius_km)] if len(sites) else []
        tables += [landfall_table(result, knots)]
        for path in strikes_out:
            tcjax.save_strikes(result, path, fixes, **choices)
            log.info(f"Wrote {path}.")
        result = result.isel(member=slice(members)) if members else result.drop_dims("member")
    for path in out:
        tcjax.save_forecast(result, path, fixes, **choices)
        log.info(f"Wrote {path}.")
    if tables:
        print_tables(tables)


def _read_place(lat: str, lon: str) -> tuple[float, float]:
    def degrees(word: str, sides: str, limit: int) -> float:
        parts = re.fullmatch(rf"([+-]?[0-9]*\.?[0-9]+)°? ?([{sides}]?),?", word.strip().upper())
        if not parts or abs(float(parts[1])) > limit or (parts[2] and float(parts[1]) < 0):
            raise TcjaxError(
                f"--place {lat} {lon} is no place. Give its latitude and then its longitude, "
                "as 22.6 120.3 or 17.7S 178W."
            )
        return float(parts[1]) * (-1 if parts[2] == sides[1] else 1)

    return degrees(lat, "NS", 90), degrees(lon, "EW", 360)


def _report_ages(forecast: "xr.Dataset", tracks: "xr.Dataset") -> None:
    """Say how old each initial time is, so that an old forecast does not pass for today's."""
    from tcjax.forecasting.request import describe_storm

    now, last = datetime.now(UTC).replace(tzinfo=None), tracks["time"].to_series().max()
    for case in forecast[["storm_id", "name", "init_time"]].to_dataframe().to_dict("records"):
        time, storm = case["init_time"], describe_storm(case["storm_id"], case["name"])
        age = f"{_duration(now - time)} ago" if time <= now else f"{_duration(time - now)} from now"
        if time < last:
            age += f" and {_duration(last - time)} before the tracks' last time"
        log.info(f"{storm} starts from {time:%Y-%m-%dT%H} UTC, {age}.")


def _duration(span: timedelta) -> str:
    hours = span / timedelta(hours=1)
    if hours < 72:
        return f"{hours:.0f} h"
    return f"{span.days} days" if span.days < 730 else f"{span.days / 365.25:.0f} years"
