"""`tcjax evaluate`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from cyclopts import Parameter

import tcjax
from tcjax.cli import options
from tcjax.cli.process import use_cpu_devices
from tcjax.errors import TcjaxError

if TYPE_CHECKING:
    from tcjax.reports.scores import Scores

log = logging.getLogger(__name__)


def evaluate(
    *,
    model: Sequence[str] = (),
    data: Sequence[str] = (),
    tracks: Annotated[Sequence[str], Parameter(metavar="FILE...")] = (),
    out: options.Folder,
    split: Literal["train", "validation", "test", "all"] = "test",
    forecasts: Sequence[str] = (),
    techniques: options.Names = (),
    lag: options.Names = (),
    all_stages: bool = False,
    formats: Sequence[Literal["pdf", "svg", "md", "tex"]] = (),
    map_storms: options.Names = (),
    map_lead: options.Count | None = None,
    batch_size: options.Count = 64,
    devices: options.Count | None = None,
    imports: options.Imports = (),
    **reading: Unpack[options.TrackOptions],
) -> None:
    """Score models and other people's forecasts, beside extrapolation.

    Args:
        model: Runs' folders, or shipped models' names.
        data: Datasets' folders.
        tracks: Best tracks to score every initial time against, in place of --data.
        out: The folder for the scores and the report.
        split: The storms to score on. `all` is every storm that the models have not seen.
        forecasts: Other people's forecasts to score too, as a-decks, BUFR or CSV.
        techniques: Which techniques of --forecasts to score.
        lag: Techniques to score by their runs of 6 or 12 h before, or `late` for all late models.
        all_stages: With --tracks, score storms that are not tropical or subtropical too.
        formats: Further formats to save the charts and the tables in.
        map_storms: The names or ids of the storms on the map. The default is a spread of six.
        map_lead: The map's lead time in hours. The default is the nearest to 24.
        batch_size: How many cases each device forecasts at once.
        devices: How many devices to use. The default is every GPU.
    """
    use_cpu_devices(devices)
    from tcjax.reports.scores import FILES, check_choices, check_folder
    from tcjax.sources.files import check_not_inputs
    from tcjax.training.devices import local_devices

    options.run_imports(imports)
    check_folder(out)
    check_choices(model, data, tracks or None, forecasts or None, split, [*techniques, *lag])
    if "agency" in reading and not tracks:
        raise TcjaxError("--agency chooses among --tracks. Give those, or leave it out.")
    check_not_inputs((out / name for name in FILES), [*forecasts, *tracks])
    datasets, chosen = list(map(tcjax.open_dataset, data)), local_devices(devices)
    of_forecasts: dict[str, Any] = {name: x for name, x in reading.items() if name != "agency"}
    others = tcjax.read_forecasts(forecasts, **of_forecasts) if forecasts else None
    if forecasts:
        reading.pop("columns", None)  # They are the forecasts' headings.
    truth = tcjax.read_tracks(tracks, stages=True, **reading) if tracks else None
    models = [tcjax.load(name, batch_size=batch_size, devices=chosen) for name in model]
    scores = tcjax.evaluate(
        models,
        datasets,
        tracks=truth,
        split=split,
        forecasts=others,
        techniques=techniques,
        lag=lag,
        all_stages=all_stages,
    )
    report(scores, out, formats=formats, map_storms=map_storms, map_lead=map_lead)


def report(scores: "Scores", out: Path, **choices: Any) -> None:
    """Save the scores, and print the main ones."""
    from tcjax.cli.tables import print_scores

    written = scores.save(out, **choices)
    print_scores(scores)
    log.info(f"Wrote {', '.join(path.name for path in written)} in {out}.")
