"""Typed settings, and changes to them by dotted name."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from tcjax.errors import TcjaxError
from tcjax.types import STEP_H

Lead = Annotated[int, Field(gt=0, le=240, multiple_of=STEP_H)]
Leads = Annotated[
    tuple[Lead, ...], Field(min_length=1), AfterValidator(lambda leads: tuple(sorted(set(leads))))
]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

LevelVariable = Literal["z", "u", "v", "q"]
SurfaceVariable = Literal["u10", "v10", "sst"]
SURFACE_VARIABLES = get_args(SurfaceVariable)


class Settings(BaseModel):
    """Immutable, validated values that can be stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        known = list(type(self).model_fields)
        if unknown := [name for name in values if name not in known]:
            raise _unknown_setting(unknown[0], known, type(self).__name__)
        super().__init__(**values)

    def flatten(self) -> dict[str, Any]:
        """Every value, by dotted name."""
        flat: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Settings):
                flat |= {f"{name}.{inner}": leaf for inner, leaf in value.flatten().items()}
            else:
                flat[name] = value
        return flat

    def override(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`, such as `{"train.epochs": 10}`. Text is converted to each type."""
        known = list(self.flatten())
        for name in changes:
            if not any(f"{other}.".startswith(f"{name}.") for other in known):
                raise _unknown_setting(name, known, "the config")
        return self._override(changes, prefix="")

    def _override(self, changes: Mapping[str, Any], prefix: str) -> Self:
        values = {}
        for name, value in self:
            value = changes.get(prefix + name, value)
            nested = isinstance(value, Settings)
            values[name] = value._override(changes, f"{prefix}{name}.") if nested else value
        try:
            return type(self)(**values)
        except ValidationError as error:
            raise TcjaxError(describe_invalid(error, prefix)) from None


def describe_invalid(error: ValidationError, prefix: str = "") -> str:
    """The first fault that validation found, in one line."""
    fault = error.errors()[0]
    name = prefix + ".".join(part for part in fault["loc"][:1] if isinstance(part, str))
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    given = f" is {fault['input']!r}" if fault["loc"] and fault["type"] != "missing" else ""
    return f"setting {name.rstrip('.') or error.title}{given}: {reason[0].lower()}{reason[1:]}."


def _unknown_setting(name: str, known: list[str], owner: str) -> TcjaxError:
    close = [other for other in known if other.endswith(f".{name}")]
    close = close or difflib.get_close_matches(name, known, n=1)
    choices = dict.fromkeys(other.split(".")[0] for other in known)
    remedy = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(choices)}."
    return TcjaxError(f"{owner} has no setting {name!r}. {remedy}")


class Channel(NamedTuple):
    """One variable, on one pressure level or at the surface."""

    variable: str
    level_hpa: int | None = None

    @property
    def key(self) -> str:
        """Its name in stored files."""
        return self.variable if self.level_hpa is None else f"{self.variable}_{self.level_hpa}"

    def __str__(self) -> str:
        return self.variable + ("" if self.level_hpa is None else f" at {self.level_hpa} hPa")


class Extent(Settings):
    """The size and spacing of square patches centred on the storm."""

    radius_deg: Annotated[int, Field(gt=0, le=60)] = 15
    step_deg: PositiveInt = 1

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if self.radius_deg % self.step_deg:
            raise ValueError("radius_deg must be a multiple of step_deg")
        return self

    @property
    def offsets_deg(self) -> range:
        """Where a patch's rows, and its columns, lie from the storm's centre."""
        return range(-self.radius_deg, self.radius_deg + 1, self.step_deg)


class FieldGroup(Extent):
    """Fields that enter a network together."""

    variables: Annotated[tuple[Literal[LevelVariable, SurfaceVariable], ...], Field(min_length=1)]
    levels_hpa: tuple[PositiveInt, ...] = ()

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("a variable or a level is listed twice")
        if not self.levels_hpa and not set(self.variables) <= set(SURFACE_VARIABLES):
            raise ValueError(f"give levels_hpa for {', '.join(self.variables)}")
        return self

    @property
    def channels(self) -> list[Channel]:
        """The last axis of a frame: every level of the first variable, then of the next."""
        return [
            Channel(variable, level)
            for variable in self.variables
            for level in ((None,) if variable in SURFACE_VARIABLES else self.levels_hpa)
        ]


class Needs(Settings):
    """What a model takes as inputs and as targets."""

    history: Annotated[int, Field(ge=5)] = 5
    """Fixes up to and including the start. The CLIPER features take five."""
    horizon_h: Lead = 24
    """How far ahead its loss reads the true track."""
    fields: dict[str, FieldGroup] = {}
    frames: NonNegativeInt = 0
    """Frames of each group, up to and including the start."""
    target_frames: NonNegativeInt = 0
    """Frames of each group after the start, for its loss."""


class Split(Settings):
    """Which storms train, validate and test. The default is the AFR-SimVP paper's."""

    years: tuple[int, ...] = (1979, 2022)
    """Storms that were not alive at some time in these years are left out."""
    validation_years: tuple[int, ...] = (2022,)
    test_years: tuple[int, ...] = (2015, 2016, 2017)
    folds: NonNegativeInt = 0
    """If set, cross-validate in this many folds by storm, in place of the two lists of years."""
    fold: NonNegativeInt = 0
    """The fold to test on."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.years) != 2 or self.years[0] > self.years[1]:
            raise ValueError("years must be a first and a last year")
        if set(self.validation_years) & set(self.test_years):
            raise ValueError("validation_years and test_years must not overlap")
        if self.folds == 1 or self.fold >= max(self.folds, 1):
            raise ValueError("folds must be 2 or more, and fold from 0 to one less than folds")
        return self


class Training(Settings):
    """The optimiser and its schedule. The default is the AFR-SimVP paper's."""

    epochs: PositiveInt = 500
    batch_size: PositiveInt = 64
    """Over all devices."""
    learning_rate: PositiveFloat = 1e-4
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` warms up for a twentieth of the run, then falls to zero."""
    weight_decay: NonNegativeFloat = 0.0
    augment: bool = False
    field_noise: NonNegativeFloat = 0.05
    """With `augment`: noise on the input frames, in standard deviations."""
    position_jitter_km: NonNegativeFloat = 5.0
    """With `augment`: the standard deviation of noise on the fixes before the start."""
    validate_every: PositiveInt = 1
    """Epochs between validations, each of which saves a checkpoint."""
    seed: Seed = 0


class Simulation(Settings):
    """The simulated basin."""

    seed: Seed = 0
    storms_per_season: Annotated[int, Field(gt=0, le=99)] = 60

    def __str__(self) -> str:
        return f"simulated basin (seed {self.seed}, {self.storms_per_season} storms a season)"
