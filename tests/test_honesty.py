"""Nothing from after a forecast's start reaches it, and nothing from held-out storms is fitted."""

import jax
import numpy as np
import pandas as pd
import pytest

from tcjax.data.normalisation import Normalisation
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.stored import ModelRecord
from tcjax.models import Cliper, Extrapolation
from tcjax.training import Config
from tcjax.training.loop import train
from tcjax.training.run import open_run
from tests.samples import TINY_AFR, era5, samples_of, season_of_storms, storm


def changed(fixes, fields, which_fixes, which_times):
    fixes = fixes.copy()
    fixes.loc[which_fixes, ["lat", "lon", "wind_ms", "pressure_hpa"]] += [1.3, -2.1, 9, -20]
    return fixes, fields.where(~which_times, fields * 1.01 + 4)


def with_random_weights(architecture, normalisation):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(
        architecture.module().init, jax.random.key(0), architecture.example_inputs()
    )
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype("f"), shapes)
    variables |= jax.tree.map(abs, {k: v for k, v in variables.items() if k == "batch_stats"})
    record = Forecaster.untrained(architecture).record
    return Forecaster(record.model_copy(update={"normalisation": normalisation}), variables)


@pytest.mark.parametrize("model", [TINY_AFR, Cliper(), Extrapolation()], ids=lambda m: m.name)
def test_the_future_cannot_reach_a_forecast(tmp_path, model):
    fixes = storm(1, "2016-08-01", fixes=16, curve=0.03)
    fields, start = era5(fixes["time"]), fixes["time"][7]
    other = changed(fixes, fields, fixes["time"] > start, fields["valid_time"] > start)
    samples = samples_of(fixes, fields, model.needs, tmp_path / "a")
    forecaster = with_random_weights(model, Normalisation.fit(samples))

    first = forecaster.forecast(samples)
    second = forecaster.forecast(samples_of(*other, model.needs, tmp_path / "b"))
    earlier, lead_24 = first["init_time"] <= start, first["lead_h"] == 24
    assert first[lead_24][["lat", "lon", "wind_ms"]].notna().all(axis=None)
    pd.testing.assert_frame_equal(first[earlier], second[earlier], check_exact=True)
    assert (first["lat"] != second["lat"])[lead_24 & ~earlier].all()


def test_normalisation_sees_the_training_split_alone(tmp_path, monkeypatch):
    fixes = season_of_storms()
    fields = era5(fixes["time"].unique())
    # The normalisation is stored before the first step, so none needs compiling.
    monkeypatch.setattr("tcjax.training.loop.training_batches", lambda *_: [])

    def stored_after_changing(name, years):
        which = fixes["time"].dt.year.isin(years), fields["valid_time"].dt.year.isin(years)
        samples = samples_of(*changed(fixes, fields, *which), TINY_AFR.needs, tmp_path / name)
        with open_run(tmp_path / f"{name}-run") as run:
            train(Config(model=TINY_AFR), samples.dataset, run, name=name, device_count=1)
        return ModelRecord.read(run.path).normalisation

    original = stored_after_changing("nothing", [])
    assert stored_after_changing("held-out", [2015, 2016, 2022]) == original
    for part, moments in stored_after_changing("training", [2010]):
        assert moments != getattr(original, part)
