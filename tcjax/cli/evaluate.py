"""`tcjax evaluate`."""

import logging
from argparse import Namespace
from pathlib import Path

from rich.console import Console

from tcjax.cli.allocator import keep_freed_memory
from tcjax.data.dataset import Dataset
from tcjax.errors import TcjaxError
from tcjax.verification.evaluation import Evaluation, evaluate
from tcjax.verification.report import FILES, score_tables, write_report

log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if args.out.is_file():
        raise TcjaxError(f"{args.out} is a file. Give --out a folder.")
    keep_freed_memory()
    report(evaluate(args.model, [Dataset(path) for path in args.data], args.split), args.out)


def report(evaluation: Evaluation, out: Path) -> None:
    write_report(evaluation, out)
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(*score_tables(evaluation))
    log.info("Wrote %s in %s.", ", ".join(FILES), out)
