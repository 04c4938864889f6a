"""This module writes every table: in full as CSV, and for readers as Markdown and LaTeX."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO, cast

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError

TEXT_FORMATS = "md", "tex"
SCORE_TITLES = {
    "track_km": "Mean track error, km",
    "track_skill": "Track skill against extrapolation, %",
    "lat_mae_deg": "Mean absolute latitude error, degrees",
    "lat_rmse_deg": "RMSE of latitude, degrees",
    "lon_mae_deg": "Mean absolute longitude error, degrees",
    "lon_rmse_deg": "RMSE of longitude, degrees",
    "along_mae_km": "Mean absolute along-track error, km",
    "cross_mae_km": "Mean absolute cross-track error, km",
    "along_bias_km": "Along-track bias, km (+ fast)",
    "cross_bias_km": "Cross-track bias, km (+ right)",
    "wind_mae_ms": "Mean absolute wind error, m/s",
    "wind_land_mae_ms": "Mean absolute wind error over land, m/s",
    "wind_bias_ms": "Wind bias, m/s (+ too strong)",
    "pressure_mae_hpa": "Mean absolute pressure error, hPa",
    "pressure_bias_hpa": "Pressure bias, hPa (+ too weak)",
    "cone_coverage": "Outcomes inside the cone",
    "cone_km": "Mean radius of the cone, km",
    "crps_km": "CRPS, km",
    "crps_by_lead_km": "CRPS of a spread by lead time alone, km",
}
SKILL_TITLES = {
    "track_km": "Track skill, %",
    "wind_mae_ms": "Wind skill, %",
    "pressure_mae_hpa": "Pressure skill, %",
    "crps_km": "CRPS skill against a spread by lead time alone, %",
}

_MINUS, _INDENT = "\N{MINUS SIGN}", "\N{EM SPACE}"
_MOST_LEADS = 5
"""With their intervals, more lead times than this would not fit across a printed page."""

_MARKDOWN = {x: rf"\{x}" for x in r"\`*_[]|$~"} | {"<": "&lt;", "&": "&amp;", _INDENT: "&emsp;"}
# Pandas's own escapes miss `|`, `<` and `>`, and a `[` or `*` that would join the `\\` before it.
_LATEX = {x: rf"\{x}" for x in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    _MINUS: "$-$",
    _INDENT: r"\quad{}",
}
_LATEX_TABLE = r"""\begin{table}[htbp] %% This needs \usepackage{booktabs,graphicx}.
\centering\footnotesize\setlength{\tabcolsep}{4pt}
\caption{%s}\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%s}
\end{table}
"""


def write_csv(table: pd.DataFrame, target: Path | TextIO) -> None:
    """Write `table` to `target`, with ISO times in UTC, and text that a spreadsheet cannot run."""
    table = table.round(dict.fromkeys(table.select_dtypes("number"), 4))
    for name, column in table.items():
        if pd.api.types.is_datetime64_dtype(column):
            table[name] = np.datetime_as_string(column.to_numpy(), unit="s", timezone="UTC")
        elif pd.api.types.is_string_dtype(column):
            column = column.astype("string")
            formula = column.str.startswith(("=", "+", "-", "@", "\t", "\r"), na=False)
            table[name] = column.mask(formula, "'" + column)
    table.to_csv(target, index=False, lineterminator="\n")


def check_formats(formats: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Return `formats` as suffixes without their dot, and refuse any that is not `known`."""
    given = [formats] if isinstance(formats, str) else formats
    kinds = list(dict.fromkeys(str(kind).lower().removeprefix(".") for kind in given))
    if unknown := [kind for kind in kinds if kind not in known]:
        raise TcjaxError(f"`formats=` cannot hold {unknown[0]!r}. Choose among {', '.join(known)}.")
    return kinds


def pivot_leads(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return a column for each lead time, and a row for each value of the columns `by`, in order.

    The index holds tuples of text. A cell is one of `rows` as a dict, or NaN.
    """
    keys = pd.MultiIndex.from_frame(rows[[*by, "lead_h"]].astype(dict.fromkeys(by, str)))
    wide = pd.Series(rows.to_dict("records"), keys, object).unstack()
    order = pd.MultiIndex.from_frame(keys.to_frame()[by].drop_duplicates())
    return wide.reindex(order if by[1:] else order.get_level_values(0)).set_axis(order)


def number_style(score: str) -> str:
    """Return the format of a score's numbers in Markdown and LaTeX."""
    return "z.1%" if score == "cone_coverage" else "z.1f" if score.endswith("_km") else "z.2f"


def summarise(
    caption: str, rows: pd.DataFrame, by: list[str], style: str
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield captions and tables of text, which share the lead times evenly as their columns.

    Args:
        caption: What the numbers are.
        rows: They have `lead_h`, `n`, `value`, `low` and `high`. Any `seed_std` stands beside a
            value, and any `p_value` and `paper` beneath it.
        by: The column that names a model, and then any that names its baseline.
        style: The format of a value.
    """

    def lines(cell: dict) -> dict[str, str]:
        def text(key: str) -> str:
            return format(cell[key], style).replace("-", _MINUS)

        has = {key for key, value in cell.items() if pd.notna(value)}
        found = {"": text("value") + (f" ± {text('seed_std')}" if "seed_std" in has else "")}
        if "low" in has:
            found["95% interval"] = f"({text('low')}, {text('high')})"
        if "p_value" in has:
            found["p-value"] = "<0.001" if cell["p_value"] < 0.001 else f"{cell['p_value']:.3f}"
        if "paper" in has:
            found["paper's figure"] = f"{cell['paper']:g}"
        return found

    rows = rows.dropna(subset="value")
    places, leads_h = pd.factorize(rows["lead_h"], sort=True)
    count = math.ceil(len(leads_h) / _MOST_LEADS)
    for _, part in rows.groupby(places * count // max(len(leads_h), 1)):
        blocks = []
        for names, cells in pivot_leads(part, by).iterrows():
            block = pd.DataFrame(cells.dropna().map(lines).to_dict())
            labels = {line: f"{_INDENT}{line}" for line in block.index}
            blocks.append(block.rename(labels | {"": " against ".join(cast(tuple, names))}))
        cases = part.groupby("lead_h")["n"].max().map("{:,.0f}".format).to_frame("cases").T
        table = pd.concat([*blocks, cases]).sort_index(axis=1).fillna("")
        yield caption, table.rename(columns="{} h".format).reset_index(names=by[0])


def write_text_tables(
    tables: Iterable[tuple[str, pd.DataFrame]], path: Path, kind: str, subject: str
) -> None:
    """Write tables of text as Markdown or LaTeX.

    Args:
        tables: Captions and tables, as `summarise` yields them.
        path: The file to write.
        kind: Either "md" or "tex".
        subject: What was scored. It ends every caption, so a copied table still says so.
    """
    escapes = str.maketrans(_MARKDOWN if kind == "md" else _LATEX)

    def escape(text: str) -> str:
        line = "".join(x if x.isprintable() or x == _INDENT else " " for x in text)
        return line.translate(escapes).replace("&lt;0.", "<0.")  # That can begin no HTML tag.

    parts = []
    for title, table in tables:
        caption = escape(f"{title}: {subject}.")
        cells, numbers = table.map(escape), table.shape[1] - 1
        if kind == "md":
            sides = ["left", *["right"] * numbers]
            body = cells.to_markdown(index=False, disable_numparse=True, colalign=sides)
            parts.append(f"{caption}\n\n{body}\n")
        else:
            body = cells.style.hide().to_latex(column_format="l" + "r" * numbers, hrules=True)
            parts.append(_LATEX_TABLE % (caption, body.strip()))
    text = "\n".join(parts) or escape(f"There is nothing to compare in {subject}.") + "\n"
    path.write_text(text, encoding="utf-8")
