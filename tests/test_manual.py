"""The manual's commands and snippets work as printed, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

import tcjax
from docs.make_api import SECTIONS, render
from tcjax.cli import main, parse
from tcjax.models import registry
from tcjax.store.configs import run_file
from tcjax.studies.planning import plan
from tests.workspace import write_workspace

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tcjax/**/*.md")])

FEW_STEPS = "--train.epochs 1 --train.batch_size 4 --devices 1"
SMALL_AFR = "--model.hid_s 2 --model.hid_t 8 --model.n_s 2 --model.blocks 1 --model.head_width 8"
NEEDS_NETWORK = re.compile(r"tcjax download|srun|--coordinator|--ray")
"""These are only parsed here. Other tests run their like on loopback."""


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def run(line):
    """As a shell would, with training cut down. A study is prepared and listed, not trained."""
    line = re.sub(r"^(srun .*?)?(tcjax |python (\w+)\.py )", r"tcjax \3 ", original := line)
    program, *words = shlex.split(line, comments=True) or [None]
    if program != "tcjax":
        assert program in (None, "make", "pip", "source"), original
        return
    words = [str(path) for word in words for path in expanded(word)]
    command, arguments = parse(words)
    if NEEDS_NETWORK.search(original):
        return
    if command == "prepare":
        shutil.rmtree(arguments["out"], ignore_errors=True)  # Each page starts from nothing.
        words += ["--simulation.storms_per_season", "1"]
    if command == "train":
        model = tcjax.load_config(arguments.get("config") or "cliper").model
        words += FEW_STEPS.split() + SMALL_AFR.split() * ("afr" in model.name)
        words += FEW_STEPS.replace("train.", "first_stage.").split() * bool(model.first_stage())
    if command == "study":
        words.append("--dry-run")
    assert main(words) == 0, original


def expanded(word):
    return sorted(Path().glob(word)) if "[" in word else [word]


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    """Other pages use its dataset and run, and two files that a user would bring."""
    folder = tmp_path_factory.mktemp("manual")
    write_workspace(folder)
    (folder / "ports.csv").write_text("name,lat,lon\nXiamen,24.5N,118.1E\n")
    (folder / "configs").symlink_to(ROOT / "configs")
    with chdir(folder):
        for line in commands(README):
            run(line)
        run("tcjax prepare --config cliper_global --tracks CH2016BST.txt --out datasets/ibtracs")
        run("tcjax forecast --tracks CH2016BST.txt --time all --out adecks/ours.dat")
    deck = folder / "adecks/ours.dat"
    deck.write_text("".join(deck.read_text().replace("TJCW", name) for name in ("OFCL", "AVNI")))
    return folder


@pytest.fixture
def workspace(after_the_readme, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_the_readme, tmp_path / "copy", symlinks=True))
    before = [(names, dict(names)) for names in (registry.ARCHITECTURES, registry.BLOCKS)]
    yield
    for names, known in before:
        names.clear()
        names.update(known)


@pytest.mark.slow
def test_the_readmes_commands_leave_a_map_and_a_report(after_the_readme):
    assert (after_the_readme / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "extrapolation" in (after_the_readme / "scores/afr/report.html").read_text()


def save_snippets(page):
    """Write a page's Python as one file, under the name that the page gives it, if any."""
    named = re.search(r"`(\w+\.py)`[^`]*:\n\n```python", page.read_text())
    path = Path(named[1] if named else "page.py")
    path.write_text("\n".join(blocks(page, "python")))
    return path


@pytest.mark.slow
@pytest.mark.usefixtures("workspace")
@each_page([page for page in PAGES if commands(page) and page != README])
def test_a_pages_commands_succeed_in_order(page):
    if re.search(r"train.* --config configs/afr\.py", "\n".join(commands(page))):
        shutil.rmtree("runs/afr")
    save_snippets(page)
    for line in commands(page):
        run(line)


@pytest.mark.slow
@pytest.mark.usefixtures("workspace")
@each_page([page for page in PAGES if blocks(page, "python") and page.stem != "new-input"])
def test_a_pages_snippets_run_and_what_they_define_works(page):
    path = save_snippets(page)
    if "@register(" in (code := path.read_text()):
        path.write_text(f"{code}from tcjax.config import Config\nconfig = Config(model=Linear())")
    defined = run_file(path)
    if "study" in defined:
        assert len(list(plan(defined["study"], path, demo=False))) in (6, 30)
    elif "model" in defined:
        assert defined["model"].forecast("CH2016BST.txt", "era5")["lat"].sel(lead_h=24).notnull()
    else:
        run(f"tcjax train --config {path} --data datasets/afr --workdir run")
        run(f"tcjax evaluate --model run --data datasets/afr --out page --import {path}")
    if page.stem == "own-loop":
        start = tcjax.initial_variables(defined["config"])["params"]["track"]["out"]["kernel"]
        for folder in "mine", "mine-nnx":
            assert (tcjax.load(folder).variables["params"]["track"]["out"]["kernel"] != start).any()


@each_page([page for page in PAGES if blocks(page, "python")])
def test_a_page_imports_no_private_name(page):
    public = {
        f"{module}.{name}"
        for modules in SECTIONS.values()
        for module, names in modules.items()
        for name in names.split()
    } | {f"tcjax.models.{name}" for name in tcjax.models.__all__}
    code = "\n".join(blocks(page, "python"))
    used = set(re.findall(r"\btcjax(?:\.layers)?\.\w+(?=\()", code))
    for module, names in re.findall(r"^from (tcjax\S*) import (.*)", code, re.MULTILINE):
        used |= {f"{module}.{name}" for name in names.split(", ")}
    assert used
    assert used <= public


def test_the_reference_is_up_to_date_and_has_every_public_function():
    reference = (ROOT / "docs/api.md").read_text()
    assert reference == render(), "run `make api`"
    functions = [name for name in dir(tcjax) if callable(getattr(tcjax, name))]
    assert [name for name in functions if f"### `tcjax.{name}`" not in reference] == []


def test_the_first_releases_imports_work():
    from tcjax.models import Architecture
    from tcjax.training import Config, Study, Variant, load_config

    assert isinstance(load_config("afr"), Config)
    assert isinstance(load_config("afr").model, Architecture)
    assert Study(variants={"one": Variant(config="afr")}).seeds == (0,)


@pytest.mark.parametrize(
    "line", ["train.py --config afr --show-config", "evaluate.py --model a --data b --out c"]
)
def test_a_script_sets_its_process_up_as_the_command_does(line, tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, *line.split()], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert "--train.epochs" in done.stdout or "b does not exist" in done.stderr
    assert (tmp_path / "tcjax").is_dir()


def test_every_make_target_that_is_named_exists():
    text = "\n".join(page.read_text() for page in PAGES)
    targets = set(re.findall(r"(?:`|^)make ([\w-]+)", text, re.MULTILINE))
    assert {"demo", "test"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


@each_page(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
