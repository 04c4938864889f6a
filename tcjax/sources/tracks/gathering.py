"""Read the paths that a user gives into one table."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tcjax.errors import TcjaxError
from tcjax.sources.files import Paths, find_files
from tcjax.sources.tracks.archives import TrackFile, unpack
from tcjax.sources.tracks.fixes import DEFAULTS
from tcjax.sources.tracks.options import Options

log = logging.getLogger(__name__)

_TYPES = {
    "time": "datetime64[s]",
    **dict.fromkeys(["lat", "lon", "wind_ms", "pressure_hpa", "wind_period_min"], "float"),
    **dict.fromkeys(["storm_id", "name", "agency", "series", "fault"], "str"),
    **dict.fromkeys(["line", "standing"], "int"),
}


def read_files(
    paths: Paths,
    read: Callable[[TrackFile, Options], pd.DataFrame | None],
    options: Options,
    kind: str,
    remedy: str,
) -> dict[Path, pd.DataFrame]:
    """Return the table in each file. `read` returns None for a file of another kind."""
    tables = {}
    for file, named in find_files(paths).items():
        found: Mapping[Path, pd.DataFrame | None] = {file: None}
        if not file.is_dir():  # A folder here is a zarr store.
            found = unpack(file, lambda opened: read(opened, options), options.encoding)
        if named and all(table is None for table in found.values()):
            raise TcjaxError(f"{file} is not a {kind} file that tcjax reads. {remedy}")
        for path, table in found.items():
            if table is None or table.empty:
                log.warning(f"Skipped {path}, which holds no {kind}.")
            else:
                tables[path] = table
    if not tables:
        raise TcjaxError(f"found no {kind}s. {remedy}")
    return tables


def join_tables(tables: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    """Return the tables as one, in the order given, with fixed types and each row's `file`.

    JTWC's archive is over two thousand files, so what pandas does is done here, once.
    """
    rows = pd.concat(tables.values(), ignore_index=True)
    rows = rows.assign(
        **{name: rows[name].fillna(v) if name in rows else v for name, v in DEFAULTS.items()},
        file=_files(tables),
    )
    return rows.astype({name: kind for name, kind in _TYPES.items() if name in rows})


def join_columns(tables: Mapping[Path, pd.DataFrame], kinds: Mapping[str, str]) -> pd.DataFrame:
    """Return those columns of the tables in those types, and each row's `file`.

    It suits millions of rows, as text stays in categories. A column that a table lacks is NaN.
    """
    columns = {"file": _files(tables)}
    for name, kind in kinds.items():
        if kind == "category":
            parts = (table[name].array for table in tables.values())
            categories = [x if isinstance(x, pd.Categorical) else pd.Categorical(x) for x in parts]
            columns[name] = union_categoricals(categories, sort_categories=True)
        else:
            arrays = [
                x[name].to_numpy() if name in x else np.full(len(x), np.nan)
                for x in tables.values()
            ]
            columns[name] = np.concatenate(arrays, dtype=kind, casting="unsafe")
    return pd.DataFrame(columns, copy=False)


def _files(tables: Mapping[Path, pd.DataFrame]) -> Any:
    counts = [len(table) for table in tables.values()]
    names = pd.Index(map(str, tables))
    return pd.Categorical(names, names).repeat(counts)
