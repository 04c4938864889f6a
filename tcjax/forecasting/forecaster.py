"""A model with its weights, which takes cases to a forecast."""

import copy
import logging
import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
import xarray as xr

from tcjax.config import Architecture, Config, Needs, Split
from tcjax.config.inputs import describe_channels
from tcjax.console import summary
from tcjax.data.cases import Cases, Past
from tcjax.data.frames import Example, FinishFrames, Frames
from tcjax.data.hindcast import hindcast_batches
from tcjax.data.mirror import Mirror
from tcjax.data.prepare import Tracks
from tcjax.data.wind import wind_factor
from tcjax.errors import TcjaxError
from tcjax.forecasting.live import forecast_request
from tcjax.forecasting.request import Request, Time
from tcjax.forecasting.result import as_forecast, with_cone, with_diagnostics
from tcjax.forecasting.spread import Spread
from tcjax.models.registry import ARCHITECTURES, BLOCKS, list_models, parameter_count
from tcjax.models.signature import forecast_signature
from tcjax.sources.fields import Fields
from tcjax.store.checkpoints import saved_steps
from tcjax.store.models import LATEST, SHIPPED, StoredModel, Weights, model_folder, shipped_models
from tcjax.store.records import ModelRecord, Region
from tcjax.types import Prediction, Variables

log = logging.getLogger(__name__)

BEST_FIRST = {"afr-wnp-2016": (100, 180), "cliper-wnp": (110, 180), "cliper-global": (0, 360)}
"""Each shipped model beats the next within these longitudes. `make accuracy-live` shows it."""

_SMALL_BATCH = 4
"""A few live storms are forecast in batches of this size."""


class Forecaster:
    """A trained model, as `load`, `train` and `save_model` return it.

    Attributes:
        architecture: Its settings, needs and loss.
        module: Its Flax module.
        record: How it was made, and its normalisation.
    """

    def __init__(
        self, stored: StoredModel, devices: Sequence[jax.Device] = (), batch_size: int = 64
    ) -> None:
        self.stored, self.record = stored, stored.record
        self.devices, self.batch_size = devices or jax.local_devices(), batch_size
        architecture = ARCHITECTURES.find(self.record.architecture)
        self.architecture = architecture(**self.record.settings)
        self.module = self.architecture.module()
        network = partial(apply_network, self.module, self.record.needs)
        self._apply = jax.jit(network, static_argnums=3)
        self._checked_blocks = dict(BLOCKS)

    @classmethod
    def untrained(cls, architecture: Architecture) -> Self:
        """Return the model of an architecture that has nothing to learn."""
        return cls(StoredModel(ModelRecord.of(architecture)))

    def __repr__(self) -> str:
        record, needs = self.record, self.record.needs
        inputs = ["track", describe_channels(needs.channels), ", ".join(needs.predictor_names)]
        lines = {
            "network": f"{record.architecture}, {parameter_count(self.variables):,} parameters",
            "inputs": "; ".join(filter(None, inputs)),
            "trained on": record.origin,
            "region": record.region,
            "cone": self.spread and f"to {self.spread.leads_h[-1]} h",
        }
        return summary(f"tcjax model {record.name}", lines)

    def __fspath__(self) -> str:
        """Return what `load` finds it by: its folder or, for a shipped model, its name."""
        if not self.folder:
            raise TcjaxError(f"{self.record.name} has no stored weights.")
        return (
            self.folder.name if model_folder(self.folder.name) == self.folder else str(self.folder)
        )

    @property
    def config(self) -> Config:
        """Its own recipe, with itself as `init_from`, so that batches are normalised for it."""
        record = self.record
        return Config(
            model=self.architecture,
            train=record.training,
            init_from=os.fspath(self),
            split=record.split or Split(),
            name=record.name,
        )

    @cached_property
    def weights(self) -> Weights:
        """Its variables and its cone's arrays, which are read when they are first needed."""
        return self.stored.load_weights()

    @property
    def variables(self) -> Variables:
        """The variables for `module.apply`, on inputs from `batches(model.config, dataset)`."""
        return self.weights.variables

    @property
    def spread(self) -> Spread | None:
        """Its uncertainty, if it has been calibrated."""
        return Spread(**self.weights.spread) if self.weights.spread else None

    @property
    def folder(self) -> Path | None:
        """The folder that it is stored in."""
        return self.stored.folder

    def with_weights(self, weights: Weights) -> Self:
        """Return the same model with other weights. The two share their compiled network."""
        other = copy.copy(self)
        other.weights = weights
        return other

    def forecast(
        self,
        tracks: Tracks,
        fields: Fields | None = None,
        *,
        storm: str | Iterable[str] | None = None,
        time: Time = None,
        members: int = 0,
        trust_fixes: bool = False,
        diagnostics: bool = False,
        all_leads: bool = False,
    ) -> xr.Dataset:
        """Forecast storms with this model. The arguments are those of `tcjax.forecast`."""
        request = Request(storm, time, members, trust_fixes, diagnostics, all_leads)
        models = {self: self.record.region}
        return forecast_request(models, _best_shipped(), tracks, fields, request)

    def forecast_cases(
        self, cases: Cases, past: Past | None = None, diagnostics: bool = False
    ) -> xr.Dataset:
        """Return its own values and its cone for some cases, from their past or an altered one."""
        past = past or cases.past(frames=False)
        prediction = self.predict(cases, past, diagnostics)
        forecast = as_forecast(self.record.name, cases, past, prediction)
        if (spread := self.spread) and spread.covers(forecast):
            forecast = with_cone(forecast, spread, spread.course(cases, past, forecast))
        return with_diagnostics(forecast, cases.needs, prediction) if diagnostics else forecast

    def predict(self, cases: Cases, past: Past, diagnostics: bool = False) -> Prediction:
        """Return the network's output in physical units, and in each case's own hemisphere.

        Winds are means over the cases' own period. Only `diagnostics` keeps fields and attention.
        """
        if self._checked_blocks != BLOCKS:  # A notebook may have defined one again.
            self.check_code()
        record = self.record
        converted = past.with_wind_period(record.wind_period_min)
        prediction = self._network_outputs(cases, converted, diagnostics)
        back = wind_factor(record.wind_period_min, past.wind_period_min[:, -1])
        prediction = prediction._replace(
            wind_ms={lead_h: back * wind_ms for lead_h, wind_ms in prediction.wind_ms.items()},
            fields=record.normalisation.restore(prediction.fields, record.needs),
        )
        return Mirror.of(past, record.needs).undo(prediction)

    def _network_outputs(self, cases: Cases, past: Past, diagnostics: bool) -> Prediction:
        few = len(cases) <= 4 * _SMALL_BATCH
        size = min(self.batch_size, _SMALL_BATCH) if few else self.batch_size
        order, batches = hindcast_batches(past, cases, self.record.normalisation, size, not few)
        # Devices take turns, if there are enough batches to repay compiling for each.
        devices = self.devices[: len(cases) // (8 * size) + 1]
        copies = cycle([jax.device_put(self.variables, device) for device in devices])
        parts = [self._apply(next(copies), *batch, diagnostics) for batch in batches]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *parts)

    def check_code(self) -> None:
        """Refuse code of the user's own that computes something else than it did in training."""
        record = self.record
        if record.signature and not record.signature.matches(forecast_signature(self.architecture)):
            raise TcjaxError(
                f"the code of {record.architecture} has changed since {self.folder} was trained, "
                "so its weights would forecast wrongly.\nRestore that code, or train it again."
            )
        self._checked_blocks = dict(BLOCKS)

    def check_realism(self, simulated: bool) -> None:
        """Refuse real storms if the model knows only simulated ones."""
        if self.record.simulated and not simulated:
            raise TcjaxError(
                f"{self.record.name} was trained on simulated storms, so it cannot forecast real "
                'ones. Train it on a real `dataset=`, or use `model="cliper-wnp"`.'
            )

    def report_wind_conversion(self, cases: Cases) -> None:
        """Give notice if the cases' winds are means over another period than the model's."""
        own = self.record.wind_period_min
        for period in cases.initial_fixes["wind_period_min"].dropna().unique():
            if own and period != own:
                log.info(
                    f"{self.record.name} takes {own:g}-minute winds: the tracks' {period:g}-minute "
                    f"winds are multiplied by {wind_factor(period, own):.3f}, and its own divided."
                )


Model = str | os.PathLike[str] | Forecaster
"""A shipped model's name, a run's folder, or a model that is loaded."""


def load(model: Model, *, batch_size: int = 64, devices: Sequence[jax.Device] = ()) -> Forecaster:
    """Return a trained model.

    Args:
        model: A shipped model's name, or the folder of a run or of an exported model. One that is
            loaded already is returned as it is.
        batch_size: How many cases each device forecasts at once.
        devices: The devices to forecast on, and by default all the local ones.
    """
    if isinstance(model, Forecaster):
        return model
    if not ModelRecord.path(path := model_folder(model)).is_file():
        remedy = f"Give the folder that training wrote, or one of: {', '.join(shipped_models())}."
        problem = "is not a run" if path.exists() else "does not exist"
        if model in list_models() and not ARCHITECTURES[str(model)].trainable:
            return Forecaster.untrained(ARCHITECTURES[str(model)]())
        problem = "has no trained weights" if model in list_models() else problem
        raise TcjaxError(f"{path} {problem}. {remedy}")

    loaded = Forecaster(StoredModel(record := ModelRecord.read(path), path), devices, batch_size)
    loaded.check_code()
    step, reached = loaded.weights.step, max(saved_steps(path / LATEST), default=np.inf)
    if reached < record.total_steps:
        log.info(
            f"{path} is unfinished, at step {reached:,} of {record.total_steps:,}. "
            f"Using its weights of step {step:,}."
        )
    return loaded


def forecast(
    tracks: Tracks,
    fields: Fields | None = None,
    *,
    model: Model | None = None,
    storm: str | Iterable[str] | None = None,
    time: Time = None,
    members: int = 0,
    trust_fixes: bool = False,
    diagnostics: bool = False,
    all_leads: bool = False,
) -> xr.Dataset:
    """Forecast storms, every 6 h to 120 h or until they have most likely gone.

    Args:
        tracks: Anything that `read_tracks` takes or returns.
        fields: Anything that `open_fields` takes or returns, for a model that needs fields.
        model: Anything that `load` takes. By default, each case gets the best shipped model that
            can forecast it.
        storm: Names or ids. The default is every storm that is alive at the initial time.
        time: The initial time in UTC, or "all". The default is the newest that has all inputs.
        members: How many ensemble members to add.
        trust_fixes: Whether to forecast from fixes that look mistyped.
        diagnostics: Whether to add the reconstructed fields and the attention maps.
        all_leads: Whether to go on after the storm has most likely gone, as scoring does.

    Returns:
        A Dataset with `lat`, `lon`, `wind_ms`, `pressure_hpa` and `cone_km` by `case` and `lead_h`,
        which are NaN once `survival`, the chance that the storm still exists, is under 20%. Each
        case has its `end_reason`, and its chance of `rapid_intensification`. Members are
        `member_lat`, `member_lon`, `member_wind_ms` and `member_pressure_hpa`, NaN after each one's
        own end. Diagnostics are named as `reconstructed_z_500` and `attention_geopotential` are.
    """
    if model is not None:
        models = {(model := load(model)): model.record.region}
    else:
        models = {
            each: region
            for each, region in _best_shipped().items()
            if fields is not None or not each.record.needs.fields
        }
    request = Request(storm, time, members, trust_fixes, diagnostics, all_leads)
    return forecast_request(models, _best_shipped(), tracks, fields, request)


@cache
def _best_shipped() -> dict[Forecaster, Region | None]:
    """Return the shipped models, best first, each with the region in which it beats the next."""
    models: dict[Forecaster, Region | None] = {}
    for name, longitudes in BEST_FIRST.items():
        model = Forecaster(StoredModel(record := ModelRecord.read(SHIPPED / name), SHIPPED / name))
        models[model] = record.region and record.region.between(*longitudes)
    return models


def apply_network(
    module: nn.Module,
    needs: Needs,
    variables: Variables,
    example: Example,
    frames: Frames,
    diagnostics: bool = False,
) -> Prediction:
    """Return a network's output for a batch of `hindcast_batches`, inside a compiled function."""
    prediction: Any = module.apply(variables, FinishFrames(needs).inputs(example, frames))
    unwanted: dict[str, Any] = {} if diagnostics else {"fields": {}, "attention": {}}
    return prediction._replace(intermediates={}, **unwanted)
