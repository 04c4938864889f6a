"""Scoring weights on the validation storms, and keeping the best of them with their cone."""

import itertools
import logging
import math
from collections.abc import Iterator

import jax
import numpy as np
import pandas as pd

from tcjax.data.cases import Cases, Past
from tcjax.data.frames import Example, Frames
from tcjax.data.hindcast import hindcast_batches
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster, apply_network
from tcjax.forecasting.result import as_table
from tcjax.forecasting.spread import HeldOut
from tcjax.store.checkpoints import saved_steps
from tcjax.store.models import BEST, StoredModel, Weights
from tcjax.training.calibration import fit_cone, held_out_forecasts
from tcjax.training.curves import Row
from tcjax.training.feeding import Feed
from tcjax.training.processes import anyone, is_leader, on_leader
from tcjax.training.run import Run
from tcjax.types import Prediction, Variables
from tcjax.verification.scores import case_errors

log = logging.getLogger(__name__)


class ModelInTraining(Forecaster):
    """A model whose variables are packed on a run's devices, which forecast together."""

    def __init__(self, stored: StoredModel, feed: Feed) -> None:
        super().__init__(stored, feed.devices.local)
        self.feed, self._forecast = feed, feed.devices.compile(self._forecast_shard)

    def _network_outputs(self, cases: Cases, past: Past, diagnostics: bool) -> Prediction:
        feed, devices = self.feed, self.feed.devices
        count = len(devices.all)
        size = min(self.batch_size, math.ceil(len(cases) / count))
        normalisation, parts = self.record.normalisation, []
        order, batches = hindcast_batches(past, cases, normalisation, size, table=feed.table)
        for first in range(0, len(batches), count):
            # A device with no batch left repeats the last one.
            numbers = np.minimum(first + np.arange(count), len(batches) - 1)[devices.shard(count)]
            own = jax.tree.map(lambda *x: np.concatenate(x), *(batches[int(i)] for i in numbers))
            example, streamed = devices.divide(own)
            parts.append(self._forecast(self.variables, example, feed.frames or streamed))
        return jax.tree.map(lambda *x: np.concatenate(x)[order], *devices.fetch(parts))

    def _forecast_shard(self, packed: Variables, example: Example, frames: Frames) -> Prediction:
        variables = self.feed.trainer.layout.unpack_variables(packed)
        prediction = apply_network(self.module, self.record.needs, variables, example, frames)
        return self.feed.devices.gather(prediction)


class Validation:
    """Finds the weights with the lowest mean track error so far, and fits their cone."""

    def __init__(self, run: Run, model: ModelInTraining, samples: Cases) -> None:
        self.run, self.model, self.samples, self.best_km = run, model, samples, math.inf
        self.devices, self.layout = model.feed.devices, model.feed.trainer.layout
        self._fixes = samples.storms_fixes

    def resume(self) -> None:
        """Score the best weights so far. If they are damaged, the nearest sound ones take over."""
        if not (len(self.samples) and saved_steps(self.run.path / BEST)):
            return
        weights, damaged = self.model.stored.load_weights(), anyone(self.run.has_damaged_best)
        packed = self.devices.place(self.layout.pack_variables(weights.variables))
        by_lead, forecasts = self._score(packed)
        self.best_km = by_lead.mean()
        if damaged:
            best = weights._replace(spread=fit_cone(forecasts))
            on_leader(lambda: self.run.save_best(best))
            log.info(f"The weights of step {best.step:,} are now the best, with a new cone.")

    def validate(self, packed: Variables, row: Row) -> tuple[Row, Weights | None]:
        """Return `row` with the track error at each lead time, and the weights if they are best."""
        progress, best = f"epoch {row['epoch']:3.0f}  loss {row['loss']:.3f}", None
        if len(self.samples):
            by_lead, forecasts = self._score(packed)
            row = row | {"validation_km": by_lead.mean()}
            row |= {f"validation_{lead_h}h_km": km for lead_h, km in by_lead.items()}
            shown_h = min(by_lead.index, key=lambda lead_h: abs(lead_h - 24))
            progress += f"  validation {by_lead[shown_h]:.1f} km at {shown_h} h"
            if len(by_lead) > 1:
                progress += f", {by_lead.mean():.1f} over all lead times"
            if self.samples.dataset.simulated:
                progress += " (simulated)"
            if anyone(is_leader() and by_lead.mean() < self.best_km):
                self.best_km = by_lead.mean()
                variables = self.layout.unpack_variables(self.devices.fetch(packed))
                best = Weights(int(row["step"]), variables, fit_cone(forecasts))
                progress += "  best"
        log.info(progress)
        return row, best

    def _score(self, packed: Variables) -> tuple[pd.Series, Iterator[HeldOut]]:
        """Return the track error at each lead time, and the forecasts to fit a cone to."""
        forecasts = held_out_forecasts(self.model.with_weights(Weights(0, packed)), self.samples)
        first = next(forecasts)
        if first.forecast["lat"].drop_sel(lead_h=0).isnull().all():
            raise FloatingPointError("no forecast is finite")
        errors = case_errors(as_table(first.forecast), self._fixes)
        if (by_lead := errors.groupby("lead_h")["error_km"].mean().dropna()).empty:
            raise TcjaxError(
                "no validation storm lasts to the model's lead times. Shorten `model.leads_h=`."
            )
        return by_lead, itertools.chain([first], forecasts)
