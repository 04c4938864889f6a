"""Read CSV, as typed or saved from a spreadsheet, into a table of text."""

import csv
import io
import re
from typing import NamedTuple

import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.sources.tracks.archives import TrackFile
from tcjax.sources.tracks.columns import FAULT, find_candidates, with_unit
from tcjax.sources.tracks.options import Options


class Header(NamedTuple):
    """A header is a table's line of headings, with any title above it."""

    line: int
    separator: str
    headings: list[str]
    title: str


def find_header(text: str, options: Options, least: int = 3) -> Header | None:
    """Return the first line with `least` known headings, a latitude or longitude among them."""
    lines = text.split("\n", 100)[:100]
    for number, line in enumerate(lines, start=1):
        for separator in [mark for mark in ",;\t|" if mark in line] or " ":
            cells = next(
                csv.reader([line.strip("# ")], delimiter=separator, skipinitialspace=True), []
            )
            known = set(find_candidates([cell[:200] for cell in cells], options))
            # With spaces alone between them, a title's words could pass for headings.
            enough = len(known) >= least and (separator != " " or len(known) > 0.7 * len(cells))
            if enough and known & {"lat", "lon"}:
                title = " ".join(lines[: number - 1]).strip(",;\t ")
                return Header(number, separator, [cell.strip() for cell in cells], title)
    return None


def read_cells(file: TrackFile, header: Header, every_row: bool = False) -> pd.DataFrame:
    """Return the rows under the header, indexed by line, with a FAULT for any that do not fit.

    With `every_row`, none is taken for a row of units, and only a single cell for a comment.
    """
    body = "".join(file.text().split("\n", header.line)[header.line :]).rstrip("\x1a")
    reader = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True)
    headings, rows = header.headings, {}
    width = max(place for place, heading in enumerate(headings, start=1) if heading)
    line = header.line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if (
                sum("\n" in cell for cell in cells)
                and "".join(cells).count(header.separator) > width
            ):
                raise csv.Error("a quotation mark is not closed")
            is_comment = (
                any(cells) and cells[0].startswith("#") and not (every_row and any(cells[1:]))
            )
            if any(cells) and not is_comment and cells != header.headings:
                rows[line] = cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise TcjaxError(f"{file.path}, line {line}: {error}. Correct the line.") from None

    first = next(iter(rows), 0)
    if first and not every_row and _is_units_row(rows[first]):
        units = rows.pop(first) + [""] * width
        headings = [with_unit(*pair) for pair in zip(headings, units, strict=False)]
    # Empty cells at a row's end may be left out, unless that hides which is absent, or a cut.
    unended = line - 1 if not body.endswith("\n") else 0
    for number, cells in rows.items():
        short = len(cells) < width and (header.separator == " " or number == unended)
        fault = "too few cells" if short else ""
        if any(cells[len(headings) :]):
            fault = "more cells than headings"
        rows[number] = [*(cells + [""] * width)[:width], fault]
    table = pd.DataFrame(list(rows.values()), list(rows), [*headings[:width], FAULT], dtype=object)
    table.attrs.update(line=header.line, title=header.title)
    return table


def _is_units_row(cells: list[str]) -> bool:
    return not any(re.match(r"[-+]?\d", cell) for cell in cells if cell != "1")
