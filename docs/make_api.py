"""Write docs/api.md from the public names' signatures and docstrings: `make api`."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

SECTIONS = {
    "Data": {"tcjax": "read_tracks read_forecasts open_fields prepare open_dataset"},
    "Training": {"tcjax": "load_config train fine_tune export run_study"},
    "A loop of your own": {"tcjax": "batches initial_variables optimiser save_model"},
    "Forecasts": {"tcjax": "load forecast as_table save_forecast"},
    "Strikes and landfall": {
        "tcjax": "read_places strike_probability strike_table landfall save_strikes"
    },
    "Scores": {"tcjax": "evaluate"},
    "What the functions return": {
        "tcjax.data.dataset": "Dataset",
        "tcjax.forecasting.forecaster": "Forecaster",
        "tcjax.reports.scores": "Scores",
        "tcjax.studies.comparison": "Comparison",
        "tcjax": "TcjaxError",
    },
    "Settings": {
        "tcjax.config": "Config Training Split Simulation Study Variant Architecture Needs "
        "FieldGroup Extent Variable Predictor register_optimiser register_schedule"
    },
    "Networks": {
        "tcjax": "list_models create_model example_inputs",
        "tcjax.models": "register register_block",
        "tcjax.types": "Inputs Targets Prediction Track",
        "tcjax.data.loader": "Batch Past Future",
    },
    "Layers": {
        "tcjax.layers": "SimVP LargeKernelAttention CoordinateAttention ResNet18 MLP Conv "
        "DepthwiseConv BatchNorm GroupNorm Dropout Synchronised"
    },
    "Losses": {
        "tcjax.models.losses": "distance_error_deg track_losses intensity_loss reconstruction_loss"
    },
}
MEMBERS = {
    "Forecaster": "variables config folder forecast",
    "Scores": "table by_year skill save",
    "Comparison": "save",
    "Config": "override flatten",
    "Architecture": "needs module loss first_stage frozen example_inputs",
    "Past": "without",
}


def render() -> str:
    """Return the page."""
    lines = ["# API reference", "", "`make api` writes this page from the docstrings.", ""]
    for title, modules in SECTIONS.items():
        lines += [f"## {title}", ""]
        for module, names in modules.items():
            for name in names.split():
                lines += _describe(module, name)
    return "\n".join(lines)


def _describe(module: str, name: str) -> Iterator[str]:
    thing = getattr(import_module(module), name)
    yield from [f"### `{module}.{name}`", ""]
    if inspect.isfunction(thing) or module in ("tcjax.config", "tcjax.layers"):
        yield from [f"`{name}({_arguments(thing)})`", ""]
    yield from [_as_markdown(inspect.getdoc(thing) or ""), ""]
    for member in MEMBERS.get(name, "").split():
        attribute = inspect.getattr_static(thing, member)
        call = f"({_arguments(attribute)})" if inspect.isfunction(attribute) else ""
        yield from [f"**`.{member}{call}`** {_as_markdown(inspect.getdoc(attribute) or '')}", ""]


def _arguments(thing: Any) -> str:
    """Return a signature without its types, and with `...` for a long default."""
    words: list[str] = []
    for name, parameter in inspect.signature(thing).parameters.items():
        if name in ("self", "parent") or (name == "name" and hasattr(thing, "apply")):
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        stars = "**" if parameter.kind == parameter.VAR_KEYWORD else ""
        words.append(stars + name + (default if len(default) < 24 else "=..."))
    return ", ".join(words).removesuffix(", *").removesuffix("*").removesuffix(", ")


def _as_markdown(docstring: str) -> str:
    text = re.sub(r"\n {8,}", " ", docstring)
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}([\w*]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}", "", text, flags=re.MULTILINE)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render())
