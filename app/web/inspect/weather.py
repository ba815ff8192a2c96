"""The simulated weather controls, and the table of label stability under that weather."""

from contextlib import suppress

import streamlit as st

from app.web.score_table import render_table
from app.web.state import URL_STATE
from engine.common.errors import SquallError
from engine.export.inspection import Inspection, compute_label_stability
from engine.weather import EFFECTS, parse_strength
from engine.weather.condition import Condition
from engine.weather.suites import expand_conditions, parse_single_condition
from squall.reports.escaping import escape_markdown
from squall.reports.table import Table


def select_simulated_weather() -> Condition | None:
    """Render the effect menu and the strength slider, and return the condition. Both edit the `weather` parameter."""
    condition_by_effect = {name: f"{name}:moderate" for name in EFFECTS}
    condition = None
    raw_value = URL_STATE.get("weather")
    if isinstance(raw_value, str):
        with suppress(SquallError):  # the menu reports an invalid value as not found
            condition = expand_conditions([raw_value])[0]
            condition_by_effect[condition.effect] = raw_value
    labels = {value: name.replace("_", " ") for name, value in condition_by_effect.items()}
    URL_STATE.select_optional("What if there were", "weather", labels, placeholder="No weather")
    if condition is not None:
        _render_strength_slider(condition)
    return condition


def _render_strength_slider(condition: Condition) -> None:
    effect = EFFECTS[condition.effect]
    is_descending = effect.slider_strengths[0] > effect.slider_strengths[-1]
    strengths = sorted({*effect.slider_strengths, parse_strength(condition)}, reverse=is_descending)
    labels = {str(parse_single_condition(f"{condition.effect}:{strength}")): f"{strength:g}" for strength in strengths}
    URL_STATE.render_widget(
        st.select_slider,
        effect.unit,
        "weather",
        str(condition),
        options=list(labels),
        format_func=labels.get,
        key_suffix=condition.effect,
    )


def render_stability_table(model: str, clear: Inspection, weathered: Inspection) -> None:
    """Render, for each class, how many of `model`'s labels in the `clear` scan survive in the `weathered` one."""
    notes = (
        "Simulated, in percent. Taken points were lost or became false returns. Stable is the share of the others "
        "that kept their label, right or wrong, so it is not accuracy."
    )
    if clear.has_truth:
        notes += " IoU after counts taken points as misses."
    st.markdown(f"**Stability of {escape_markdown(model)}**")
    render_table(Table("Stability", compute_label_stability(clear, weathered), notes), bold_best=False)
