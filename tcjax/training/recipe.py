"""A config: a model, how to train it and on which storms. It lives in a Python file."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SerializeAsAny, ValidationError, model_validator

from tcjax.config import Settings, Simulation, Split, Training, describe_invalid
from tcjax.errors import TcjaxError
from tcjax.models import Architecture

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel has the configs inside the package, and a checkout beside it."""


class Config(Settings):
    model: SerializeAsAny[Architecture]
    train: Training = Training()
    split: Split = Split()
    simulation: Simulation = Simulation()
    demo: dict[str, Any] = Field({}, exclude=True)
    """Changes, by dotted name, that make the recipe small enough to try on the simulated basin."""

    @model_validator(mode="after")
    def _check_registered(self) -> Self:
        # A subclass would otherwise be stored, and later loaded, as its parent.
        if "name" not in vars(type(self.model)):
            kind = type(self.model).__name__
            raise TcjaxError(
                f'{kind} is not registered. Put `@register("a_name")` above its class.'
            )
        return self


def load_config(source: str | Path) -> Config:
    """The `config` that a Python file defines. `source` is its path, or a shipped config's name."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.py"))}
    path = Path(source) if Path(source).is_file() else shipped.get(str(source))
    if path is None or path.suffix != ".py":
        raise TcjaxError(
            f"there is no config {source}. Give a Python file, or one of: {', '.join(shipped)}."
        )
    sys.path.append(str(path.parent.resolve()))  # So that it can import a model from beside it.
    try:
        config = runpy.run_path(str(path)).get("config")
    except Exception as error:
        raise TcjaxError(_describe(error, path)) from None
    if not isinstance(config, Config):
        raise TcjaxError(f"{path} defines no config. End it with `config = Config(model=...)`.")
    return config


def _describe(error: Exception, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    if isinstance(error, ValidationError):
        return f"{where}: {describe_invalid(error)}"
    kind = "" if isinstance(error, TcjaxError) else f"{type(error).__name__}: "
    return f"{where}: {kind}{error}"
