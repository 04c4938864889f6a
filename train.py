"""The same as `tcjax train`; see `python train.py --help`."""

import sys

from tcjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
