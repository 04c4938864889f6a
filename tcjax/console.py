"""The terminal and the notebook: tables on standard output, and progress on standard error."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

_TEXT_COLUMNS = ("model", "inputs", "variant", "run", "score", "place")


def progress_bar() -> Progress:
    """Return a bar that vanishes when done, and draws only in a terminal or a notebook."""
    console = Console(stderr=True)
    if console.is_jupyter:  # As text, it needs no widgets.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


class Notices(logging.Handler):
    """Prints to standard error, which it looks up each time, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Show the progress of long work, unless the user has set the level of the logger `tcjax`."""
    log = logging.getLogger("tcjax")
    with ExitStack() as undo:
        if log.level == logging.NOTSET:
            log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
            undo.callback(log.setLevel, logging.NOTSET)
            if not log.hasHandlers():
                log.addHandler(handler := Notices())
                undo.callback(log.removeHandler, handler)
        yield


@contextmanager
def sparing_root_logger() -> Iterator[None]:
    """Keep absl, through which Orbax logs, from setting up the root logger if that is bare."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 storm" or "1,024 storms"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def summary(title: str, details: Mapping[str, object]) -> str:
    """Return an object's `repr`: its title, and a line for each detail that it has."""
    return f"<{title}>" + "".join(f"\n  {name:<12}{text}" for name, text in details.items() if text)


def printable(text: str) -> str:
    """Return a user's text on one line, with a space for each control character."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def new_table(title: str, headers: list[str]) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, collapse_padding=True)
    table.pad_edge, table.min_width = False, len(title)
    for header in headers:
        table.add_column(
            header, justify="left" if header in _TEXT_COLUMNS else "right", overflow="fold"
        )
    return table


def print_tables(tables: list[Table]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(*tables)
