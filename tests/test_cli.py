"""How a command line is read, what a command imports, and how it words the library's messages."""

import ast
import re
import shlex
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

import tcjax as package
from tcjax.cli import parse
from tcjax.cli.messages import for_command
from tcjax.cli.options import change_settings
from tcjax.cli.parser import COMMANDS, parameters_of
from tcjax.cli.tables import print_comparison
from tcjax.studies.comparison import Comparison
from tests.samples import as_cma, storm

PACKAGE = Path(package.__file__).parent
TRAIN, FORECAST = "train --config afr", "forecast --tracks a"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("forecast --tracks a b --knots --tracks=c", {"tracks": ["a", "b", "c"], "knots": True}),
        (
            "forecast --tracks '[1]' '{}' 007 None @a",
            {"tracks": ["[1]", "{}", "007", "None", "@a"]},
        ),
        ("forecast --tracks=-a --model=-b=c", {"tracks": ["-a"], "model": "-b=c"}),
        ("tracks 1e3 '[\"a\"]' -- -b", {"files": ["1e3", '["a"]', "-b"]}),
        (f"{FORECAST} --place -17.7 178 --place 1 -2", {"place": [("-17.7", "178"), ("1", "-2")]}),
        (f"{FORECAST} --time-zone -5", {"time_zone": "-5"}),
        (f"{FORECAST} --columns a=b --columns c=d=e", {"columns": {"a": "b", "c": "d=e"}}),
        (f"{TRAIN} --ray --devices 1 --devices 2", {"ray": True, "devices": 2}),
        (f"{TRAIN} --ray head:6379 --workdir none", {"ray": "head:6379", "workdir": Path("none")}),
        ("download active --basin WP al", {"basin": ["wp", "al"], "out": Path("downloads/active")}),
        ("download analyses --time 2016-09-12T08+08", {"time": datetime(2016, 9, 12)}),
        ("download jma --mirror folder/", {"mirror": "folder"}),
        (
            "download arco --model.groups --config a --x.y -1 -2e-3 --tracks t --z=1,2 3",
            {
                "model": None,
                "changes": {"model.groups": [], "x.y": ["-1", "-2e-3"], "z": ["1,2", "3"]},
            },
        ),
    ],
)
def test_a_line_is_read_into_typed_arguments(line, expected):
    name, arguments = parse(shlex.split(line))
    assert line.startswith(f"{name} ")
    assert {key: arguments[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "a command is missing. See `tcjax --help`"),
        ("download", "See `tcjax download --help`"),
        ("trian", "trian"),
        ("tracks", "FILES"),
        ("forecast", "--tracks"),
        ("forecast --tracks", "--tracks"),
        (f"{FORECAST} --mem 3", "does not take '--mem'"),
        (f"{FORECAST} --members 0", "above 0"),
        (f"{FORECAST} --place 20", "--place"),
        (f"{FORECAST} --columns.time TM", "NAME=HEADING"),
        (f"{TRAIN} stray", "does not take 'stray'"),
        (f"{TRAIN} --max 3", "no setting 'max'"),
        ("evaluate --model a --data b --out c --split some", "validation"),
        ("evaluate --model a --data b --out c --agency jma", "--agency chooses among --tracks"),
    ],
)
def test_a_mistaken_line_is_refused(refusal, line, expected):
    assert expected in refusal(*line.split())


def test_a_download_needs_either_a_config_or_a_model(refusal):
    line = ["download", "arco", "--tracks", "absent", "--mirror", "absent"]
    assert "either --config or --model" in refusal(*line)
    assert "either --config or --model" in refusal(*line, "--config", "afr", "--model", "afr")


def in_new_process(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_help_imports_no_large_library_and_tracks_does_not_import_jax(tmp_path):
    (tmp_path / "tracks.txt").write_text(as_cma(storm(1, "2016-08-01")))
    done = in_new_process(
        f"""
import sys
from tcjax.cli import main

for name in ["", "download", *{list(COMMANDS)}]:
    assert main([*name.split(), "--help"]) == 0
assert not {{"jax", "numpy", "pandas", "pydantic"}} & set(sys.modules)
assert main(["tracks", "tracks.txt"]) == 0
assert "jax" not in sys.modules
""",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("line", ["train --config absent", "evaluate --model a --data b --out c"])
def test_the_devices_are_chosen_before_an_imported_file_starts_jax(tmp_path, monkeypatch, line):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    (tmp_path / "own.py").write_text("import jax\nprint(jax.device_count())")
    words = [*line.split(), "--import", "own.py", "--devices", "3"]
    assert in_new_process(f"from tcjax.cli import main; main({words})", tmp_path).stdout == "3\n"


@pytest.mark.parametrize("name", ["afr", "afr_wnp_2016", "afrgru", "resnet_lstm", "cliper"])
def test_shown_settings_can_be_typed_back(tcjax, name):
    typed = "--train.optimiser lion --train.optimiser_options.b1 0.8 --split.test_years"
    start = ["train", "--config", name, "--data", "absent"]
    shown = tcjax(*start, *typed.split(), "--show-config").out
    assert "--train.optimiser_options.b1 0.8\n" in shown
    config = package.load_config(name)
    changes = {"train.optimiser": "lion", "train.optimiser_options.b1": 0.8, "split.test_years": ()}
    again = change_settings(config, parse(start + shlex.split(shown))[1]["changes"])
    assert again == config.override(changes)


READERS = ["tracks", "prepare", "train", "study", "forecast", "download era5", "download arco"]
DOWNLOADS = [name for name in COMMANDS if name.startswith("download")]
RAISED_BY = {
    "config/": ["train"],
    "data/": ["prepare", "train", "study"],
    "data/selection.py": ["prepare", "train", "study", "forecast"],
    "files.py": ["prepare", "export"],
    "forecasting/": ["forecast"],
    "reports/forecasts.py": ["forecast"],
    "reports/scores.py": ["evaluate"],
    "sources/download/": DOWNLOADS,
    "sources/download/analyses.py": ["download analyses"],
    "sources/download/archives.py": ["download cma", "download jtwc"],
    "sources/download/orders.py": ["download era5", "download arco"],
    "sources/fields/": ["prepare", "train", "study", "forecast"],
    "sources/places.py": ["forecast"],
    "sources/tracks/": [*READERS, "evaluate"],
    "studies/": ["study"],
    "studies/workers.py": ["study", "train"],
    "tables.py": ["evaluate", "study"],
    "training/": ["train"],
    "training/own_loop.py": [],
    "training/saving.py": ["export"],
    "training/start.py": ["train", "study"],
    "verification/": ["evaluate"],
}
"""The commands that can print a module's messages. The longest path that fits is the one."""
PLAIN_WORDS = {
    "agency": ["evaluate"],  # Forecasts are read without one.
    "predictors": [*READERS, "evaluate"],  # The commands read those that their model needs.
    "dataset": ["forecast"],  # This and the next are advice on training.
    "split": ["export", "study"],
    "init_from": ["study"],  # A study's file holds it.
}
"""The commands that have no option for a keyword, and so must not print one."""


def keywords_in_messages():
    for path in sorted(PACKAGE.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                for found in re.finditer(r"`([a-z][\w.]*)=", str(node.value)):
                    yield path.relative_to(PACKAGE).as_posix(), found[1], found.string


def test_each_keyword_in_a_message_becomes_an_option_of_the_commands_that_print_it(tcjax):
    helps = {name: tcjax(*name.split(), "--help").out for name in COMMANDS}
    parameters = {name: parameters_of(name) for name in COMMANDS}
    settings = package.load_config("afr").flatten()
    found = list(keywords_in_messages())
    assert len(found) > 50
    for module, keyword, text in found:
        homes = [home for home in RAISED_BY if module.startswith(home)]
        assert homes, f"which commands print the messages of {module}?"
        commands = RAISED_BY[max(homes, key=len)]
        if module == "sources/download/archives.py" and keyword in ("subset", "agency"):
            commands = ["download ibtracs" if keyword == "subset" else "prepare"]  # It names these.
        for name in commands:
            printed, where = for_command(f"`{keyword}=`", parameters[name]), (module, text, name)
            if printed == keyword:
                assert name in PLAIN_WORDS.get(keyword.split(".")[0], []), where
            elif "." in keyword:
                assert keyword in settings, where
                assert "dotted" in helps[name], where
            else:
                assert re.search(rf"^\W+{printed} ", helps[name], re.MULTILINE), where


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        ("tracks", '`columns={"time": "a b"}`', "--columns 'time=a b'"),
        ("forecast", "`trust_fixes=True`, `tcjax.read_tracks`", "--trust-fixes, `tcjax tracks`"),
        ("prepare", "another `out=`, or `split.folds=5`", "another --out, or --split.folds 5"),
        ("study", "another `out=`, or `split.folds=5`", "another --workdir, or split.folds=5"),
        (
            "download cma",
            'tcjax download ibtracs `subset="WP"`',
            "tcjax download ibtracs --subset WP",
        ),
    ],
)
def test_a_message_is_worded_for_its_command(name, message, expected):
    assert for_command(message, parameters_of(name)) == expected


def test_a_studys_table_fits_in_100_columns(capsys):
    variant = "the paper's best at 24 h"
    row = {"variant": variant, "score": "pressure_mae_hpa", "lead_h": 120, "year": 2016, "n": 12345}
    row |= {"value": 123.4, "low": 111.1, "high": 133.3, "paper": 120.25, "difference": -12.34}
    row |= {"p_value": 0.01, "seed_std": 10.5, "runs": " ".join(["afr-0123abcd-seed0-fold0"] * 15)}
    print_comparison("ablation", Comparison("Test storms", pd.DataFrame([row])))
    lines = [
        " ".join(line.split()) for line in capsys.readouterr().out.splitlines() if len(line) <= 100
    ]
    assert f"{variant} 120 h 12,345 123.40 111.10 to 133.30 120.25 -12.34 0.010 10.50" in lines
    assert f"{variant} afr-0123abcd-seed0-fold0" in lines
