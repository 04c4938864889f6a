"""`tcjax prepare`."""

import logging
from argparse import Namespace

import xarray as xr

from tcjax.cli.overrides import apply_overrides
from tcjax.config import Simulation
from tcjax.data.prepare import prepare
from tcjax.data.samples import describe_dropped, find_samples
from tcjax.data.simulation import simulate_basin
from tcjax.data.splits import split_samples
from tcjax.errors import TcjaxError
from tcjax.sources.fields import open_fields
from tcjax.sources.tracks import read_tracks
from tcjax.training import load_config

log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    config = apply_overrides(load_config(args.config), args.overrides)
    needs = config.model.needs
    tracks, fields = read_sources(args.tracks, args.fields, config.simulation)
    if args.fields and not needs.fields:
        log.info("This config needs no fields, so the dataset holds the tracks alone.")

    dataset = prepare(tracks, fields, args.out, needs, config.split)
    samples = find_samples(dataset, needs)
    parts = split_samples(samples, config.split)
    kept = sum(map(len, parts.values()))
    print(f"{dataset.path}: {kept:,} samples from {dataset.record.origin}")
    if config.split.folds:
        print(f"Fold {config.split.fold} of 0 to {config.split.folds - 1}:")
    for name, part in parts.items():
        print(f"  {name:<11}{len(part):>7,} samples of {len(part.storm_ids):,} storms")
    if kept < len(samples):
        first, last = config.split.years
        print(f"Stored but unused: {len(samples) - kept:,} outside split.years, {first} to {last}.")
    if samples.dropped:
        print(f"Dropped: {describe_dropped(samples.dropped)}.")


def read_sources(
    tracks: list[str], fields: list[str] | None, simulation: Simulation
) -> tuple[xr.Dataset, xr.Dataset | None]:
    """What --tracks and --fields name."""
    if tracks != ["simulated"]:
        return read_tracks(tracks), open_fields(fields) if fields else None
    if fields:
        raise TcjaxError("the simulated basin has its own fields. Leave --fields out.")
    return simulate_basin(simulation)
