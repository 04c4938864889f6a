"""The `tcjax` command: it parses, calls and prints."""

import importlib
import logging
import os
import sys
from collections.abc import Sequence

from tcjax.cli.parser import parse
from tcjax.errors import TcjaxError


class _Notices(logging.Handler):
    """Looks standard error up each time, since a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake that the user can put right."""
    log = logging.getLogger("tcjax")
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.INFO)
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        # Only now, so that a command does not wait for the libraries of the others.
        importlib.import_module(f"tcjax.cli.{args.command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, `head` say, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TcjaxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
