"""Read a user's table column by column, in canonical units."""

import logging
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, timezone
from math import inf, nan
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.sources.tracks.columns import (
    FAULT,
    NO_LAYOUT,
    find_columns,
    find_layout,
    find_predictors,
    listed,
    naming,
)
from tcjax.sources.tracks.fixes import (
    MISSING_CODES,
    MISSING_PREDICTOR_CODES,
    NO_NAME,
    predictor_column,
)
from tcjax.sources.tracks.options import WIND_UNITS_MS, Options
from tcjax.sources.tracks.times import (
    UnclearTimeError,
    date_order_in,
    find_zone,
    infer_zone,
    parse_times,
)

log = logging.getLogger(__name__)

_BLANKS = {
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "missing",
}
_NUMBER = re.compile(r"([nsew]?) ?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d\d?)?)[ °�]*(\D.*|)")
_THOUSANDS = re.compile(r"^(1\d{,2}|9\d)[,.' ](?=\d{3}\b)")
_HAS_DATE = r"\d{5}|\d[-/.年]\w+[-/.月]\d|[A-Za-z]{3}.*\d{4}|\d{4} "
# Full-width letters and digits, and the NULs that pad fixed-width exports.
_PLAIN = {0: None} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_NAMELESS = {*NO_NAME, "NAMELESS", "(NAMELESS)", "NOT NAMED", "NO NAME", "-"}


class Table:
    """A table holds cells by line. Reading a column notes in `faults` the rows it cannot read."""

    def __init__(self, cells: pd.DataFrame, path: Path, options: Options) -> None:
        self.path, self.options, self.title = path, options, cells.attrs.get("title", "")
        self.where = f"{path}, line {cells.attrs['line']}" if "line" in cells.attrs else str(path)
        self.headings = [str(heading) for heading in cells.columns]
        self.layout = find_layout(self.headings, options)
        self.columns = find_columns(self.headings, options, self.where)
        self._cells, self._unread = cells, dict(enumerate(self.headings))
        self.faults = pd.Series(cells.get(FAULT, ""), index=cells.index, dtype=object)

    def require(self, *roles: str) -> None:
        """Stop unless one of these columns is there."""
        if not any(role in self.columns for role in roles):
            raise TcjaxError(
                f"{self.where}: there is no column for the {roles[0]} among "
                f"{listed(self.headings)}. Give {naming(roles[0])}."
            )

    def report_unread(self) -> None:
        """Give notice of the columns that nothing has read."""
        if unread := listed(self._unread.values()):
            absent = [role for role in ("wind_ms", "pressure_hpa") if role not in self.columns]
            hint = " If one is the wind or pressure, name it with `columns=`." if absent else ""
            log.warning(f"{self.path.name}: did not read the columns {unread}.{hint}")

    def text(self, role: str) -> pd.Series:
        """Return a column as text, with "" for a blank."""
        texts = self._each(role, _plain_text, "").astype(str)
        return _filled_down(texts) if role in self.layout.merged else texts

    def fixes(self) -> pd.DataFrame:
        """Return what tracks and forecasts both have: the storm, its position and its intensity."""
        lat, lon = self.position()
        pressure = self.measurement("pressure_hpa", "hpa", "mb", "mbar", "pa")
        return self._storms().assign(
            line=self.faults.index,
            lat=lat,
            lon=lon,
            wind_ms=self._wind_ms(),
            wind_period_min=self._wind_period_min(),
            pressure_hpa=pressure.mask(pressure > 50_000, pressure / 100),  # Models give pascals.
        )

    def position(self) -> tuple[pd.Series, pd.Series]:
        """Return the latitudes and the longitudes, in degrees north and east."""
        self.require("lat")
        self.require("lon")
        return self._degrees("lat", "n", "s"), self._degrees("lon", "e", "w")

    def number(self, role: str, read: Callable[[float, str], float]) -> pd.Series:
        """Return a column as numbers.

        `read` takes a cell's number and the letters around it, and returns inf to refuse them.
        """
        values = self._numbers(role, read)
        self._note_unreadable(role, values.abs() == inf, values.notna(), "Write plain numbers")
        return values.replace([inf, -inf], nan)

    def predictors(self) -> dict[str, pd.Series]:
        """Return the predictors that the table has. A cell that is no number is missing."""
        found = find_predictors(self.headings, self.options, self.where)
        self.columns |= {predictor_column(name): column for name, column in found.items()}
        return {predictor_column(name): self._predictor(name) for name in found}

    def _predictor(self, name: str) -> pd.Series:
        role = predictor_column(name)
        units = "", self.columns[role].bracketed
        values = self._numbers(role, lambda value, unit: value if unit in units else inf)
        values = self.text(role).str.lower().map({"true": 1.0, "false": 0.0}).fillna(values)
        unreadable = values.abs() == inf
        if len(lines := values.index[unreadable & (self.faults == "")]):
            count = "1 cell that is" if len(lines) == 1 else f"{len(lines)} cells that are"
            log.warning(
                f"{self.path.name}: {name} is missing in {count} no number "
                f"(line {lines[0]}, {self.text(role)[lines[0]][:60]!r})."
            )
        return values.mask(unreadable | values.isin(MISSING_PREDICTOR_CODES))

    def _numbers(self, role: str, read: Callable[[float, str], float]) -> pd.Series:
        """Return a column as numbers, with NaN for a blank and inf for a cell that is no number."""
        in_hundredths = role in self.columns and self.columns[role].unit in (100, -100)

        def parse(cell: str) -> float:
            cell = unicodedata.normalize("NFKC", cell.replace("º", "°")).lower()
            cell = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'")
            if cell in _BLANKS:
                return nan
            if in_hundredths:
                cell = re.sub(r"(?<=\d)[,.' ](?=\d{3}$)", "", cell)
            elif role in ("pressure_hpa", "cone_km") and re.match(r"1\D|\d+[,' ]\d{3}\b", cell):
                cell = _THOUSANDS.sub(r"\1", cell)
            parts = _NUMBER.fullmatch(cell)
            return read(float(parts[2].replace(",", ".")), parts[1] + parts[3]) if parts else inf

        return self._each(role, parse, nan).astype(float)

    def measurement(self, role: str, *units: str) -> pd.Series:
        """Return a column of numbers that may be followed by a unit, with NaN for missing codes."""
        values = self.number(role, lambda value, unit: value if unit in ("", *units) else inf)
        return values.mask(values.isin(MISSING_CODES))

    def times(self, role: str = "time") -> pd.Series:
        """Return times in UTC, from one column or from those of a date and a time of day."""
        cells = self._take(role) if role in self.columns else pd.Series(dtype=object)
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            return cells.dt.tz_convert(None).dt.round("s")
        decoded = pd.api.types.is_datetime64_dtype(cells)
        texts = pd.Series(dtype=str)
        try:
            if decoded:
                times, offsets = cells, pd.Series(pd.NaT, cells.index, "timedelta64[us]")
            else:
                texts = self._time_texts() if role == "time" else self.text(role)
                times, offsets = self._parse_times(role, texts)
            # Days in floating point, as in IBTrACS, decode some microseconds off.
            times = times.dt.round("s")
            zone = self._zone(role, times[offsets.isna()])
        except UnclearTimeError as error:
            text, problem = error.args
            lines = texts.index[texts.str.contains(text, regex=False)]
            where = f"{self.path}, line {lines[0]}" if len(lines) else self.where
            raise TcjaxError(f"{where}: {text[:60]!r} {problem}.") from None
        return times - offsets.fillna(zone.utcoffset(None))

    def _parse_times(self, role: str, texts: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return the times as written, and the offsets from UTC of those that give one."""
        codes, unique = pd.factorize(texts)
        order = date_order_in(self._time_headings(role)) or self.options.date_order
        parsed = parse_times(unique.tolist(), order, self.options.zone)
        clocks = pd.DatetimeIndex([t and t.replace(tzinfo=None) for t in parsed], dtype="M8[us]")
        offsets = pd.Index([t and t.utcoffset() for t in parsed], dtype="m8[us]")
        times, given = pd.Series(clocks[codes], texts.index), texts != ""
        self._note_unreadable(role, times.isna() & given, given, "Write 2016-09-10T06:00Z", texts)
        return times, pd.Series(offsets[codes], texts.index)

    def _zone(self, role: str, unmarked: pd.Series) -> timezone:
        """Return the zone of the times that give none."""
        if unmarked.isna().all():
            return UTC
        stated = find_zone(self._time_headings(role), self.options.zone)
        published = UTC if self.layout is not NO_LAYOUT else None
        return stated or published or self.options.zone or infer_zone(unmarked, self.title)

    def _time_headings(self, role: str) -> str:
        """Return the headings of the columns that a time was read from."""
        parts = [role, "date", "day", "hour"] if role == "time" else [role]
        columns = [self.columns[part] for part in parts if part in self.columns]
        return " ".join(column.phrase for column in columns if column.place not in self._unread)

    def _time_texts(self) -> pd.Series:
        texts = self.text("time")
        if not texts.head(20).str.contains(_HAS_DATE).any():
            self.require("time", "date", "day")
            if "hour" in self.columns and "minute" in self.columns:
                texts = self.text("hour") + ":" + self.text("minute").str.zfill(2)
            elif "hour" in self.columns:
                texts = self.text("hour")
            if "date" in self.columns:
                dates = self.text("date")
                if (texts != "").any():  # A spreadsheet or pandas adds midnight to a date.
                    dates = dates.str.replace(r"[T ]00:00(:00)?$", "", regex=True)
                texts = dates + " " + texts
            elif "day" in self.columns:
                self.require("year")
                self.require("month")
                year, month, day = map(self.text, ["year", "month", "day"])
                texts = (
                    year.str.replace(r"\W", "", regex=True) + "-" + month + "-" + day + " " + texts
                )
        return (
            (texts + " " + self.text("zone")).str.strip()
            if "zone" in self.columns
            else texts.str.strip()
        )

    def _storms(self) -> pd.DataFrame:
        """Return each row's id and name. With no ids, a storm goes by its name, or else by ""."""
        ids, names = self.text("storm_id"), self.text("name")
        if (garbled := names.str.contains("�", regex=False)).any():
            log.warning(
                f"{self.path.name}: the name on line {garbled.idxmax()} is garbled. "
                "Give its `encoding=`."
            )
        has_ids = (ids != "").any()
        keys = ids if has_ids else names
        if keys[keys != ""].is_unique:  # Given only on each storm's first row, as in merged cells.
            keys = _filled_down(keys)
        names = names.mask(names.str.upper().isin(_NAMELESS), "")
        if not has_ids:
            keys = keys.mask(keys.str.upper().isin(_NAMELESS), "")
        last_names = names.mask(names == "").groupby(keys).transform("last").fillna("")
        return pd.DataFrame({"storm_id": keys, "name": last_names.where(keys != "", names)})

    def _degrees(self, role: str, positive: str, negative: str) -> pd.Series:
        per_degree = self.columns[role].unit or 1
        usual = positive if per_degree > 0 else negative

        def signed(value: float, side: str) -> float:
            value /= abs(per_degree)
            return {positive: inf if side and value < 0 else value, negative: -abs(value)}.get(
                side or usual, inf
            )

        return self.number(role, signed)

    def _wind_ms(self) -> pd.Series:
        if not (column := self.columns.get("wind_ms")):
            return pd.Series(nan, self.faults.index)
        assumed = self.layout.wind_unit or self.options.wind_unit or ""
        usual_ms = column.unit or WIND_UNITS_MS.get(assumed.lower())

        def in_ms(value: float, unit: str) -> float:
            if value in MISSING_CODES:
                return nan
            if not unit and usual_ms is None:
                raise TcjaxError(
                    f"{self.where}: {column.heading!r} has no unit. "
                    'Give `wind_unit="kt"`, ms, kmh or mph, or head it `wind_kt` or `wind_ms`.'
                )
            return value * (WIND_UNITS_MS.get(unit, inf) if unit else usual_ms or inf)

        return self.number("wind_ms", in_ms)

    def _wind_period_min(self) -> pd.Series:
        stated = self.measurement("wind_period_min", "min")
        if "wind_ms" in self.columns:
            stated = stated.fillna(self.columns["wind_ms"].wind_period_min)
        return stated.fillna(self.layout.wind_period_min)

    def _take(self, role: str) -> pd.Series:
        """Return a column's cells, which then count as read."""
        place = self.columns[role].place
        self._unread.pop(place, None)
        return self._cells.iloc[:, place]

    def _each(self, role: str, parse: Callable[[str], object], blank: object) -> pd.Series:
        """Parse each distinct cell once, as text, whatever type it came in."""
        if role not in self.columns:
            return pd.Series(blank, index=self.faults.index, dtype=object)
        codes, cells = pd.factorize(self._take(role))
        if pd.api.types.is_float_dtype(cells):
            # As text, float32's 12.2 stays 12.2, and the hour 6.0 is 6.
            texts = [str(cell).removesuffix(".0") for cell in np.asarray(cells)]
        else:
            texts = [str(cell).strip() for cell in cells.tolist()]
        values = np.array([*map(parse, texts), blank], dtype=object)  # A missing cell's code is -1.
        return pd.Series(values[codes], index=self.faults.index, dtype=object)

    def note(self, fault: str, found: pd.Series) -> None:
        """Mark some rows to be dropped."""
        self.faults = self.faults.mask(found & (self.faults == ""), fault)

    def _note_unreadable(
        self,
        role: str,
        found: pd.Series,
        given: pd.Series,
        remedy: str,
        texts: pd.Series | None = None,
    ) -> None:
        found = found & (self.faults == "")
        if found.sum() > max(1, given.sum() / 2):  # Then it is the column's layout, and no slip.
            line = found.index[found][0]
            cell = (self.text(role) if texts is None else texts)[line]
            raise TcjaxError(
                f"{self.path}, line {line}: {cell[:60]!r} cannot be read as the {role}. {remedy}."
            )
        self.note(f"an unreadable {role}", found)


def _plain_text(cell: str) -> str:
    """Return a cell without a spreadsheet's guarding apostrophe, and a whole number as digits."""
    cell = cell.translate(_PLAIN).strip(" ")
    if re.fullmatch(r"-?\d{1,12}\.\d+([eE]\+\d\d)?", cell) and float(cell).is_integer():
        return f"{float(cell):.0f}"
    return re.sub(r"^'(?=[-=+@\t\r])", "", cell)


def _filled_down(texts: pd.Series) -> pd.Series:
    return texts.mask(texts == "").ffill().fillna("")
