import json

import jax
import numpy as np
import pandas as pd
import pytest

from tcjax import TcjaxError, open_dataset
from tcjax.config import Needs, Split, Training
from tcjax.data.eligibility import count_drops, find_samples, split_samples
from tcjax.data.loader import load_batches
from tcjax.data.normalisation import Normalisation
from tcjax.models import AFR
from tests.samples import (
    AT_THE_ENDS,
    LEVELS,
    TINY_AFR,
    analytic,
    era5,
    example_of,
    samples_of,
    season_of_storms,
    storm,
)


def test_the_sample_rule(tmp_path):
    off_hour = storm(4, "2001-08-01T03", fixes=3).assign(storm_id="CMA-2001-03")
    fixes = pd.concat(
        [
            storm(1, "2001-07-01", fixes=11),
            storm(2, "2001-07-01", fixes=12),
            storm(3, "2001-08-01", fixes=11),
            off_hour,
            storm(5, "2001-09-01", fixes=20).drop(9),
        ]
    )
    samples = samples_of(fixes, None, Needs(horizon_h=48), tmp_path / "set")
    assert samples.initial_fixes["storm_id"].value_counts().to_dict() == {
        "CMA-2001-02": 4,
        "CMA-2001-05": 3,
    }
    known = example_of(samples, Normalisation())[1].track_known.lat
    assert known[:4].sum(1).tolist() == [8, 7, 6, 5]
    assert known[4].tolist() == [True] * 5 + [False] + [True] * 3


def test_a_storm_belongs_to_the_year_of_its_first_fix(tmp_path):
    starts = ["1978-06-01", "1978-12-31", "2014-12-31", "2017-12-31", "2022-06-01", "2023-06-01"]
    fixes = pd.concat(storm(i, start) for i, start in enumerate(starts))
    parts = split_samples(
        samples_of(fixes, None, Needs(), tmp_path / "set").dataset, Needs(), Split()
    )
    assert {name: part.storm_ids for name, part in parts.items()} == {
        "train": ["CMA-1978-01", "CMA-2014-02"],
        "validation": ["CMA-2022-04"],
        "test": ["CMA-2017-03"],
    }


@pytest.mark.parametrize("fold", range(5))
def test_folds_take_every_fifth_storm_and_share_none(dataset, fold):
    samples = find_samples(open_dataset(dataset), Needs())
    parts = split_samples(samples.dataset, Needs(), Split(folds=5, fold=fold))
    assert parts["test"].storm_ids == samples.storm_ids[fold::5]
    assert all(map(len, parts.values()))
    assert sorted(s for part in parts.values() for s in part.storm_ids) == sorted(samples.storm_ids)


@pytest.mark.parametrize("model", [AFR(), TINY_AFR], ids=["as prepared", "a part of it"])
def test_inputs_and_targets_hold_the_fields_around_each_fix(dataset, model):
    samples = find_samples(open_dataset(dataset), model.needs)
    normalisation, sample = Normalisation.fit(samples), samples[7:8]
    inputs, targets = example_of(sample, normalisation)
    fixes = samples.dataset.fixes.iloc[sample.rows[0] + np.arange(-3, 5)]
    for name, group in model.needs.fields.items():
        mean, std = inputs.field_scales[name]
        frames = np.concatenate([inputs.fields[name][0], targets.fields[name][0]]) * std + mean
        offsets = np.arange(-group.radius_deg, group.radius_deg + 1, group.step_deg)
        for frame, fix in zip(frames, fixes.itertuples(), strict=True):
            where = fix.lat + offsets[:, None], fix.lon + offsets
            expected = [analytic(v, fix.time.to_numpy(), hpa, *where) for v, hpa in group.channels]
            tolerance = 0.6 if name == "geopotential" else 0.03
            np.testing.assert_allclose(frame, np.stack(expected, -1), atol=tolerance)


def test_each_frame_is_stored_once(dataset):
    stored = [path for path in (dataset / "frames").iterdir() if len(path.suffixes) == 1]
    assert len(stored) == 3 * len(LEVELS)
    assert {np.load(path).shape for path in stored} == {(len(season_of_storms()), 31, 31)}


def test_a_missing_frame_drops_inputs_and_masks_targets(tmp_path):
    fixes = storm(1, "2001-07-01", fixes=20)
    samples = samples_of(fixes, era5(fixes["time"].drop(8)), TINY_AFR.needs, tmp_path / "set")
    assert samples.rows.tolist() == [4, 5, 6, 7, 12, 13, 14, 15]
    assert count_drops(samples.dataset, samples.needs) == AT_THE_ENDS | {
        "have no frame at one of their times": 4
    }
    _, targets = example_of(samples, Normalisation.fit(samples))
    assert (targets.fields_known["wind"][:4] == ~np.eye(4, dtype=bool)[::-1]).all()
    assert np.isfinite(targets.fields["wind"]).all()


def test_a_southern_storm_is_the_mirror_image_of_a_northern_one(tmp_path):
    north = storm(1, "2001-07-02", curve=0.02)
    south = north.assign(lat=-north["lat"], time=north["time"] + pd.DateOffset(months=6))
    fields = era5(north["time"])
    mirrored = fields.assign(v=-fields["v"]).assign_coords(
        latitude=-fields["latitude"], valid_time=south["time"].to_numpy()
    )
    pair = [
        samples_of(fixes, source, TINY_AFR.needs, tmp_path / name)
        for name, fixes, source in [("north", north, fields), ("south", south, mirrored)]
    ]
    built = [example_of(s, Normalisation.fit(s)) for s in pair]
    assert [set(inputs.southern) for inputs, _ in built] == [{False}, {True}]
    built = [(inputs._replace(southern=None), targets) for inputs, targets in built]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3, rtol=1e-5), *built)


def test_longitude_has_no_jump_at_greenwich(tmp_path):
    samples = samples_of(storm(1, "2001-07-01", lon=3.0), None, Needs(), tmp_path / "set")
    np.testing.assert_allclose(example_of(samples, Normalisation())[0].features[:, 20:24], -0.5)
    np.testing.assert_allclose(np.diff(example_of(samples, Normalisation())[1].track.lon), -0.5)


def test_a_history_with_no_wind_takes_the_training_mean_and_is_marked(tmp_path):
    fixes = storm(1, "2001-07-01")
    fixes.loc[:4, "wind_ms"] = np.nan
    samples = samples_of(fixes, None, Needs(), tmp_path / "set")
    inputs, _ = example_of(samples[:1], Normalisation.fit(samples))
    winds = [*range(10, 15), *range(24, 28)]
    assert np.flatnonzero(~inputs.features_known[0]).tolist() == winds
    assert not inputs.features[0, winds].any()
    assert inputs.history.wind_ms[0].tolist() == [28] * 5
    assert not inputs.history_known.wind_ms[0].any()


def test_the_loader_gives_each_sample_once_an_epoch(dataset):
    samples = find_samples(open_dataset(dataset), Needs())
    batches = load_batches(samples, Normalisation(), Training(batch_size=8))[:15]
    seen = np.concatenate([inputs.features for inputs, _ in batches])
    everything = sorted(map(tuple, example_of(samples, Normalisation())[0].features))
    assert sorted(map(tuple, seen[:60])) == sorted(map(tuple, seen[60:])) == everything
    assert (seen[:60] != seen[60:]).any()


def test_augmentation_is_repeatable_and_spares_the_start_and_the_targets(dataset):
    samples = find_samples(open_dataset(dataset), TINY_AFR.needs)

    def last_batch(steps, augment):
        settings = Training(batch_size=32, augment=augment)
        return list(load_batches(samples, Normalisation.fit(samples), settings)[steps])[-1]

    (plain, plain_targets), (noisy, targets) = (
        last_batch(slice(3), False),
        last_batch(slice(3), True),
    )
    jax.tree.map(np.testing.assert_array_equal, noisy, last_batch(slice(2, 3), True)[0])
    jax.tree.map(np.testing.assert_array_equal, targets, plain_targets)
    moved_km = (noisy.history.lat - plain.history.lat) * 111.2
    assert not moved_km[:, -1].any()
    assert moved_km[:, :-1].std() == pytest.approx(5, rel=0.2)
    assert (noisy.fields["wind"] - plain.fields["wind"]).std() == pytest.approx(0.05, rel=0.05)


def test_a_dataset_of_a_later_format_is_refused(tmp_path):
    samples_of(storm(1, "2001-07-01"), None, Needs(), tmp_path / "set")
    path = tmp_path / "set" / "dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(TcjaxError, match=r"format version 99.*Upgrade"):
        open_dataset(tmp_path / "set")
