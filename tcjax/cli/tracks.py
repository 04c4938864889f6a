"""`tcjax tracks`."""

import sys
from argparse import Namespace

from tcjax.sources.tables import write_csv
from tcjax.sources.tracks import TRACK_COLUMNS, read_tracks


def run(args: Namespace) -> None:
    write_csv(read_tracks(args.files).to_dataframe()[TRACK_COLUMNS], sys.stdout)
