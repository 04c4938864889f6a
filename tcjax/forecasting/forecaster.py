"""A model with its weights, which takes samples to a table of forecasts."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from tcjax.data.batches import build_inputs
from tcjax.data.dataset import Dataset
from tcjax.data.mirror import is_southern
from tcjax.data.samples import Samples
from tcjax.errors import TcjaxError
from tcjax.forecasting.stored import ModelRecord, load_variables
from tcjax.models import Architecture
from tcjax.models.registry import find_architecture, list_models
from tcjax.sources.tracks import SIMULATED_AGENCY
from tcjax.types import Inputs, Prediction

FORECAST_COLUMNS = [
    *("model", "storm_id", "name", "init_time", "lead_h", "valid_time"),
    *("lat", "lon", "wind_ms", "pressure_hpa", "cone_km"),
]

_BATCH_SIZE = 64


class Forecaster:
    def __init__(self, record: ModelRecord, variables: dict[str, Any]) -> None:
        self.record = record
        self.variables = variables
        self.architecture = find_architecture(record.architecture)(**record.settings)
        module = self.architecture.module()

        def predict(variables: dict[str, Any], inputs: Inputs) -> Prediction:
            prediction: Any = module.apply(variables, inputs)
            return prediction._replace(fields={}, intermediates={})

        self._predict = jax.jit(predict)

    @classmethod
    def untrained(cls, architecture: Architecture) -> "Forecaster":
        """For an architecture with nothing to learn."""
        name, settings = architecture.name, architecture.model_dump()
        record = ModelRecord(
            name=name, architecture=name, settings=settings, needs=architecture.needs
        )
        return cls(record, {})

    def check_storms_can_be_matched(self, dataset: Dataset) -> None:
        """Under another agency's ids, the storms that it trained on would pass for unseen ones."""
        others = set(self.record.agencies) - {dataset.agency, SIMULATED_AGENCY}
        if others and not dataset.simulated:
            raise TcjaxError(
                f"{self.record.name} was trained on {others.pop()} tracks, and {dataset.path} has "
                f"{dataset.agency}'s. Use one agency's tracks for both."
            )

    def predict(self, samples: Samples) -> Prediction:
        """The track and intensity that the module predicts for every sample."""
        if self.record.simulated_only and not samples.dataset.simulated:
            raise TcjaxError(
                f"{self.record.name} was trained on simulated storms alone, so it cannot forecast "
                f"the real ones in {samples.dataset.path}. Train with --data on a real dataset."
            )
        # The last batch repeats samples, so that one compilation serves all.
        padded = np.resize(np.arange(len(samples)), (-(-len(samples) // _BATCH_SIZE), _BATCH_SIZE))
        variables = jax.device_put(self.variables)
        batches = [
            self._predict(variables, build_inputs(samples[chosen], self.record.normalisation))
            for chosen in padded
        ]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(samples)], *batches)

    def forecast(self, samples: Samples) -> pd.DataFrame:
        """A row for each sample and lead, from lead 0 on; NaN where the model predicts nothing."""
        offset_deg, wind_ms, pressure_hpa, *_ = self.predict(samples)
        starts = samples.starts.rename(columns={"time": "init_time"})
        northward = np.where(is_southern(samples), -1, 1)
        rows = [starts.assign(lead_h=0)]
        for lead in sorted({*offset_deg, *wind_ms, *pressure_hpa}):
            north, east = offset_deg[lead].T if lead in offset_deg else (np.nan, np.nan)
            rows.append(
                starts.assign(
                    lead_h=lead,
                    lat=(starts["lat"] + northward * north).clip(-90, 90),
                    lon=(starts["lon"] + east) % 360,
                    wind_ms=wind_ms.get(lead, np.nan),
                    pressure_hpa=pressure_hpa.get(lead, np.nan),
                )
            )
        table = pd.concat(rows).sort_index(kind="stable").reset_index(drop=True)
        valid_time = table["init_time"] + pd.to_timedelta(table["lead_h"], unit="h")
        table = table.assign(model=self.record.name, valid_time=valid_time, cone_km=np.nan)
        return table[FORECAST_COLUMNS]


def load(model: str | os.PathLike[str]) -> Forecaster:
    """The model in a run's folder, or the one of that name which needs no training."""
    path = Path(model)
    if ModelRecord.path(path).is_file():
        return Forecaster(ModelRecord.read(path), load_variables(path))
    if model not in list_models():
        problem = "is not a run" if path.exists() else "does not exist"
        raise TcjaxError(
            f"{path} {problem}. Give the folder that training wrote, or extrapolation."
        )
    architecture = find_architecture(str(model))
    if architecture.trainable:
        raise TcjaxError(f"{model} has no trained weights. Train it, and give the run's folder.")
    return Forecaster.untrained(architecture())
