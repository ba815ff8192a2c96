"""Builds form widgets from a JSON schema, so that a new option needs no page code."""

from typing import Any

import streamlit as st

from app.web.state import SessionState
from squall.reports.escaping import escape_markdown

COLUMN_COUNT = 2
BOUND_DESCRIPTIONS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


def render_schema_form(
    form: SessionState, schemas: dict[str, dict[str, Any]], defaults: dict[str, Any]
) -> dict[str, Any]:
    """Render a field for each property in `schemas`, and return the values that the user has set."""
    free_columns: list[Any] = []
    for name, schema in schemas.items():
        if schema.get("type") == "array":  # a multiselect needs the full width
            free_columns = [st.container()]
        free_columns = free_columns or list(st.columns(COLUMN_COUNT))
        with free_columns.pop(0):
            _render_field(form, name, schema, defaults.get(name))
    reset_values = dict.fromkeys(schemas)
    st.button(
        "Back to the defaults", key=f"reset-{form.scope}", type="tertiary", on_click=form.set, kwargs=reset_values
    )
    return {name: value for name in schemas if (value := form.get(name)) is not None}


def render_number_field(form: SessionState, label: str, name: str, default: Any, step: float = 1, **kwargs: Any) -> Any:
    """Render a number input of the type of `step`, and return its value. Clearing it restores `default`.

    It has no bounds, since for a value out of bounds the browser would send the previous value.
    """
    number_type = type(step)
    value = form.get(name, default)
    kwargs |= {"value": None, "step": step, "format": "%d" if number_type is int else "%g"}
    return form.render_widget(st.number_input, label, name, None if value is None else number_type(value), **kwargs)


def _render_field(form: SessionState, name: str, schema: dict[str, Any], default: Any) -> None:
    match schema.get("anyOf"):
        case [value_schema, {"type": "null"}]:  # an optional field, whose widget starts empty
            schema = schema | value_schema
    label = escape_markdown(name.replace("_", " ").capitalize())
    value = form.get(name, default)
    bounds = " and ".join(
        f"{description} {schema[bound]:,}" for bound, description in BOUND_DESCRIPTIONS.items() if bound in schema
    )
    help_text = ". ".join(filter(None, [schema.get("description"), bounds.capitalize()]))
    kwargs: dict[str, Any] = {"help": help_text or None, "key_suffix": default}
    match schema.get("type"):
        case _ if "enum" in schema:
            form.render_widget(st.selectbox, label, name, value, options=schema["enum"], **kwargs)
        case "boolean":
            form.render_widget(st.toggle, label, name, bool(value), **kwargs)
        case "array" if "enum" in schema.get("items", {}):
            form.render_widget(
                st.multiselect, label, name, value or [], options=schema["items"]["enum"], wrap=True, **kwargs
            )
        case "integer":
            render_number_field(form, label, name, default, **kwargs)
        case "number":
            render_number_field(form, label, name, default, abs(default or 1) / 10, **kwargs)
        case "string":
            form.render_widget(st.text_input, label, name, value or "", **kwargs)
        case _:
            st.caption(f"Set {label} with `--set`; the form has no field for its type.")
