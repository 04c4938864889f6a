"""What each release stored, on the oldest and the newest jax and on two devices, opens whole."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest

from tcjax import open_dataset
from tcjax.config import Config, Study, Training, Variant
from tcjax.store.checkpoints import save_checkpoint
from tcjax.store.models import StoredModel
from tcjax.store.records import ModelRecord
from tcjax.studies.planning import plan, prepare_for
from tcjax.training import load_config
from tcjax.training.run import Run, RunRecord
from tcjax.training.start import Start
from tcjax.training.step import Trainer
from tests.samples import TINY, analytic, metrics_of, random_variables

ZIPS = sorted(Path(__file__).with_name("stored").glob("*.zip"))
RESUME = ["train", "--config", "config.py", "--data", "dataset", "--workdir", "run", "--devices", 1]
FIRST_CLIPER_WNP = {
    "model.dropout": 0.1,
    "model.wind_weight": 0.5,
    "model.pressure_weight": 0.5,
    "model.coasting_weight": 0,
    "model.gives_intensity": True,
    "train.epochs": 40,
    "train.weight_decay": 0.1,
    "train.validate_every": 40,
}
"""The changelog gives these, which make the first release's recipe of the present one."""


@pytest.fixture(params=ZIPS, ids=lambda path: path.stem)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


def shapes_of(model, settings):
    return Trainer(model, settings, total_steps=6).shapes


def test_each_architecture_has_a_stored_example(tmp_path):
    for path in ZIPS:
        shutil.unpack_archive(path, tmp_path)
    held = {path.name for path in (tmp_path / "models").iterdir()}
    assert held >= {name for name, model in TINY.items() if model.trainable}


@pytest.mark.usefixtures("stored")
def test_a_dataset_holds_the_fields_that_it_was_made_from():
    dataset = open_dataset("dataset")
    fixes = dataset.fixes
    assert len(fixes) == 70
    frames = dataset.frames(TINY["afr"].geopotential, np.arange(10))
    time, lat, lon = (fixes[name].to_numpy()[:10] for name in ("time", "lat", "lon"))
    np.testing.assert_allclose(frames[:, 2, 2, 0], analytic("z", time, 500, lat, lon), atol=1)


@pytest.mark.usefixtures("stored")
def test_models_forecast_as_they_did(tcjax):
    models = sorted(Path("models").iterdir())
    tcjax("evaluate", "--model", "run", *models, "--data", "dataset", "--out", "now")
    now, then = pd.read_csv("now/forecasts.csv"), pd.read_csv("forecasts.csv")
    assert then["cone_km"][then["model"] == "exported"].max() > 0
    filled = ["wind_ms", "pressure_hpa"]  # The life stage fills blanks, and changes nothing.
    assert now[filled].notna().all(axis=None)
    now[filled] = now[filled].where(then[filled].notna())
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=0, atol=0.011)


@pytest.mark.usefixtures("stored")
def test_a_paused_run_goes_on_from_its_whole_state(tcjax):
    config = load_config("config.py")
    state, _ = Run(Path("run")).restore(shapes_of(config.model, config.train))
    values = np.concatenate(list(map(np.ravel, jax.tree.leaves(state))))
    np.testing.assert_array_equal(np.sort(values), np.load("state.npy"))
    assert "Resuming from step 3" in tcjax(*RESUME).err
    assert [row["step"] for row in metrics_of(Path("run"))] == [2, 4, 6]
    for record in RunRecord, ModelRecord:  # So that the first release refuses what it cannot read.
        content = json.loads(record.path(Path("run")).read_text())
        assert content["format_version"] == record.FORMAT_VERSION


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("file", ["dataset/dataset.json", "run/run.json", "run/model.json"])
def test_a_newer_format_is_refused_by_name(refusal, file):
    path = Path(file)
    path.write_text(json.dumps({"format_version": 99, "unheard_of": 1}))
    assert f"{path.parent} is a {path.stem} of format version 99" in refusal(*RESUME)


def unnested(collection):
    """As the first release had it, with a first stage's modules among the second's."""
    own = {name: x for name, x in collection.items() if name != "first_stage"}
    return own | collection.get("first_stage", {})


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
@pytest.mark.parametrize(
    ("name", "changes"),
    [("afr", {}), ("afrgru", {}), ("afrgru", {"two_stage": False}), ("afr_steered", {})],
    ids=["afr", "afrgru", "cascade", "afr_steered"],
)
def test_a_first_release_checkpoint_gives_each_weight_its_own_moments(
    tmp_path, name, changes, optimiser
):
    model, step = TINY[name].override(changes), np.int32(3)
    variables = random_variables(model)
    old = {kind: unnested(collection) for kind, collection in variables.items()}

    def moments(params):
        return jax.tree.map(np.negative, params), jax.tree.map(np.square, params)

    # That release chained Adam or nothing, masked weight decay, and a schedule.
    adam = optax.ScaleByAdamState(step, *moments(old["params"]))
    first = adam if optimiser == "adam" else optax.EmptyState()
    chain = first, optax.MaskedState(optax.EmptyState()), optax.ScaleByScheduleState(step)
    parts = {"variables": old, "training": {"step": np.array(step), "optimiser": chain}}
    save_checkpoint(tmp_path / "latest", 3, jax.tree.map(np.asarray, parts))
    ModelRecord.of(model).write(tmp_path)

    shapes = shapes_of(model, Training(optimiser=optimiser, weight_decay=0.1, schedule="cosine"))
    state, _ = Run(tmp_path).restore(shapes)
    assert jax.tree.structure(state) == jax.tree.structure(shapes)
    loaded = StoredModel(ModelRecord.read(tmp_path), tmp_path).load_weights().variables
    for found in state.variables, loaded:
        jax.tree.map(np.testing.assert_array_equal, found, variables)
    counts = optax.tree.get_all_with_path(state.optimiser, "count")
    assert [state.step, *(count for _, count in counts)] == [3, 3, 3]
    if optimiser == "adam":
        learning = {k: x for k, x in variables["params"].items() if not model.frozen((k,))}
        found = tuple(optax.tree.get(state.optimiser, moment) for moment in ("mu", "nu"))
        jax.tree.map(np.testing.assert_array_equal, found, moments(learning))


def test_a_first_release_steered_run_is_the_same_run_without_its_idle_setting(dataset, tmp_path):
    record = RunRecord.of(Config(model=TINY["afr_steered"]), open_dataset(dataset), None)
    content = record.model_dump(mode="json") | {"format_version": 1}
    content["config"]["model.second_order_loss"] = True
    (tmp_path / "run.json").write_text(json.dumps(content))
    assert RunRecord.read(tmp_path) == record


@pytest.mark.usefixtures("stored")
def test_a_recipe_has_the_hash_that_pools_its_folds_with_older_ones():
    record = Start.of(load_config("config.py"), open_dataset("dataset")).record
    assert record.recipe == ModelRecord.read(Path("run")).recipe


def test_a_study_looks_for_its_runs_where_the_first_release_put_them():
    names = [
        "afr-e31e6502",
        "afrgru-3b77fba5",
        "cliper_wnp-9fe813b0",
        "htafr-4fea4f1a",
        "resnet_lstm-23172309",
    ]
    variants = {name: Variant(config=name.partition("-")[0]) for name in names}
    variants["cliper_wnp-9fe813b0"] = Variant(config="cliper_wnp", changes=FIRST_CLIPER_WNP)
    study = Study(variants=variants)
    assert [job.name for job in plan(study, None, demo=False)] == names


def test_a_study_looks_for_its_dataset_where_the_first_release_put_it(dataset, tmp_path):
    jobs = list(plan(Study(variants={"a": Variant(config="afr")}), None, demo=True))
    (stored := tmp_path / "dataset-b54faa0b").symlink_to(dataset)
    assert prepare_for(jobs, tmp_path, [], [], {}).path == stored
