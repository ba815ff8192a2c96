"""The controls that select a scan, the models and the simulated weather to inspect."""

import json
from typing import NamedTuple

import streamlit as st

from app.web.inspect import AFTER, BEFORE_AND_AFTER
from app.web.inspect.scan_selector import select_scan
from app.web.inspect.upload import Upload, select_upload
from app.web.inspect.weather import select_simulated_weather
from app.web.state import URL_STATE
from engine.classes import select_common_classes
from engine.common.errors import SquallError
from engine.weather.condition import Condition
from squall.datasets.targets import resolve_target
from squall.home import Home
from squall.models.queries import get_default_model_name, get_model, list_model_names
from squall.runs.queue import ViewSpec

PUM_DRAW_COUNT = 8
PUM_HELP = (
    "Perturbs the features as DGUIL does in training, and shows how much each point's confidence moves. "
    "There is none for a backbone without levels, or for a network that its method changed."
)


class InspectionRequest(NamedTuple):
    """What the user has selected to inspect."""

    # Keyed by None for the clear scan, by the simulated condition, or by both. Each list has one spec for each model.
    specs_by_weather: dict[Condition | None, list[ViewSpec]]
    upload: Upload | None
    class_name: str | None  # the class whose errors are highlighted


def render_controls(home: Home, from_dataset: bool) -> InspectionRequest | None:
    """Render the controls for a dataset's scan or an upload. Return the request, or None until a file is uploaded.

    Raises SquallError if a selection is invalid.
    """
    with st.container():
        upload = None if from_dataset else select_upload()
        target, scan = select_scan(home) if from_dataset else ("", upload.cache_key if upload else "")
    model = URL_STATE.select(
        "Model", "model", _list_model_options(home, "model", from_dataset), get_default_model_name(home)
    )
    if not (from_dataset or upload):
        return None
    versus_options = _list_model_options(home, "versus", from_dataset)
    versus = URL_STATE.select_optional("Compare with", "versus", versus_options, placeholder="No other model")
    model_names = [model, versus] if versus else [model]
    for name in model_names:
        if upload and not get_model(home, name).is_runnable:
            raise SquallError(f"Squall has only predictions of '{name}', so it cannot segment an upload.")

    model_classes = [get_model(home, name).classes for name in model_names]
    split = resolve_target(home, target, *model_classes) if from_dataset else None
    classes = split.classes if split else select_common_classes(model_classes)
    class_name = None
    if upload is None or upload.label_file:
        class_name = URL_STATE.select_optional(
            "Errors of", "class", classes.names, placeholder="All classes", dependent=True
        )

    source_fields: dict[str, object] = {"split": split} if split else {"classes": json.dumps(classes.serialize())}
    specs_by_weather = {}
    for weather in _select_displayed_weathers(from_dataset):
        fields = {"scan": scan, "weather": weather, **source_fields}
        specs_by_weather[weather] = [ViewSpec.model_validate({"model": name, **fields}) for name in model_names]
    pum_label = f"Spread over {PUM_DRAW_COUNT} PUM draws"
    if get_model(home, model).checkpoint and URL_STATE.render_toggle(pum_label, "spread", help=PUM_HELP):
        first_specs = next(iter(specs_by_weather.values()))
        first_specs[0] = first_specs[0].model_copy(update={"draws": PUM_DRAW_COUNT})
    return InspectionRequest(specs_by_weather, upload, class_name)


def _select_displayed_weathers(from_dataset: bool) -> list[Condition | None]:
    """Render the weather controls, and return the conditions to display. None is the clear scan."""
    weather = select_simulated_weather()
    if not weather:
        return [None]
    # An upload's downloads need the labels of all its points, so its clear scan is always displayed.
    if from_dataset and URL_STATE.select_tab("Show", "show", [BEFORE_AND_AFTER, AFTER]) == AFTER:
        return [weather]
    return [None, weather]


def _list_model_options(home: Home, query_param: str, from_dataset: bool) -> list[str]:
    """Return the names of the models that can be selected: all for a dataset's scan, else the runnable ones.

    A model that cannot segment an upload stays listed while it is selected, so that the page can report why.
    """
    names = list_model_names(home, runnable=False)
    usable_names = set(names if from_dataset else list_model_names(home, runnable=True))
    return [name for name in names if name in usable_names or name == URL_STATE.get(query_param)]
