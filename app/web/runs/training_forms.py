"""The forms that queue training runs and studies."""

from contextlib import suppress
from typing import Any, NamedTuple

import streamlit as st
from pydantic import ValidationError

from app.web.actions import render_queue_button
from app.web.form_fields import get_split_labels, get_split_scan_counts, select_weather_conditions
from app.web.runs.schema_form import render_number_field, render_schema_form
from app.web.state import SessionState
from engine.common.text import format_truncated_list
from engine.datasets import BUILT_IN_DATASETS
from engine.networks.compute import Compute
from engine.recipe import NETWORK_FIELDS, PRESETS, resolve_recipe
from engine.studies import Study, load_built_in_studies, parse_study
from squall.home import Home
from squall.models.queries import list_model_names
from squall.reports.escaping import escape_markdown
from squall.reports.study import format_plan
from squall.runs.queue import NewJob, queue_jobs
from squall.runs.requests import TrainingVariant, build_train_specs, validate_run_name
from squall.runs.trainings import get_recipe_schemas
from squall.services import get_available_methods
from squall.studies.planning import StudyOptions, plan_study, queue_study

PRESET_HELP = "**quick** takes minutes on two CPU cores. **paper** is the published protocol: 50 epochs, for a GPU."
PARENT_HELP = f"Starts from its weights. It keeps that model's {', '.join(NETWORK_FIELDS)}, whatever the preset says."
UPLOADED_STUDY = "Your own file"
TRAIN_FORM = SessionState("train")
RECIPE_FORM = SessionState("recipe")
STUDY_FORM = SessionState("study")


class _SharedFields(NamedTuple):
    """The fields that a training run and a study have in common."""

    sources: list[str]
    targets: list[str]
    weather: list[str]
    preset: str
    recipe_overrides: dict[str, Any]


def render_training_form(home: Home) -> None:
    """Render the form that queues one training run for each selected method."""
    methods = get_available_methods(home)
    selected_methods = TRAIN_FORM.select_multiple(
        "Methods", "methods", list(methods), ["dguil"], help="Each becomes one run.", wrap=True
    )
    sources, targets, weather, preset, recipe_overrides = _render_shared_fields(home)
    name_column, seed_column = st.columns(2)
    with name_column:
        run_name = TRAIN_FORM.render_text_input("Name", "name", placeholder="Optional")
    with seed_column:
        seed = render_number_field(TRAIN_FORM, "Seed", "seed", 0)
    parent = TRAIN_FORM.select_optional(
        "Fine-tune", "parent", list_model_names(home, runnable=True), placeholder="No model", help=PARENT_HELP
    )
    options_by_method = {}
    for method in (methods[name] for name in selected_methods):
        with st.expander(escape_markdown(f"Options of {method.name}")):
            st.caption(escape_markdown(method.description))
            form = SessionState(f"options-{method.name}")
            defaults = method.get_default_options()
            options_by_method[method.name] = render_schema_form(form, method.schema["properties"], defaults)

    def queue_trainings() -> str:
        variants = [TrainingVariant(name, recipe_overrides | options_by_method[name]) for name in selected_methods]
        specs = build_train_specs(home, variants, sources, targets, weather, preset, seed, Compute(), parent)
        needs_method_suffix = run_name.strip() and len(selected_methods) > 1
        run_names = [f"{run_name}-{name}" if needs_method_suffix else run_name for name in selected_methods]
        new_jobs = [NewJob(validate_run_name(name), spec) for name, spec in zip(run_names, specs, strict=True)]
        return f"Queued {format_truncated_list([job.name for job in queue_jobs(home, new_jobs)])}"

    label = "Queue run" if len(selected_methods) < 2 else f"Queue {len(selected_methods)} runs"
    render_queue_button(label, "queue-train", queue_trainings, disabled=not selected_methods)


def render_study_form(home: Home) -> None:
    """Render the form that queues a built-in or uploaded study, and below it the runs that it would queue."""
    studies = load_built_in_studies()
    labels = {name: f"{name}: {study.title}" for name, study in studies.items()} | {UPLOADED_STUDY: UPLOADED_STUDY}
    name = STUDY_FORM.select("Study", "study", labels, "table4")
    if name == UPLOADED_STUDY:
        file = st.file_uploader("A study as TOML", ["toml"], max_upload_size=1, help="docs/studies.md has the format.")
        if not file:
            return
        name = file.name.removesuffix(".toml")
        study = parse_study(file.getvalue(), file.name)
    else:
        study = studies[name]
    sources, targets, weather, preset, recipe_overrides = _render_shared_fields(home)
    seed_count = render_number_field(STUDY_FORM, "Seeds", "seeds", 3)
    force_rerun = STUDY_FORM.render_toggle("Run even what has been run before", "again")
    study = study.expand_grid({})
    options = StudyOptions(sources, targets, weather, preset, seed_count, recipe_overrides, Compute())

    def queue_planned_study() -> str:
        queue_study(home, plan_study(home, name, study, options, force_rerun))
        _describe_plan.clear()
        return "Queued. Its table fills on the Studies page."

    render_queue_button("Queue study", "queue-study", queue_planned_study)
    cache_key = repr((study, options, force_rerun))
    st.info(escape_markdown(_describe_plan(home, cache_key, study, options, force_rerun)))


@st.cache_data(ttl=30, show_spinner=False)
def _describe_plan(_home: Home, cache_key: str, _study: Study, _options: StudyOptions, force_rerun: bool) -> str:
    """Return the study's plan as text.

    Cached, since planning checks every file of the datasets. Streamlit does not hash underscored parameters.
    """
    return format_plan(plan_study(_home, "", _study, _options, force_rerun))


def _render_shared_fields(home: Home) -> _SharedFields:
    scan_counts = get_split_scan_counts(home)
    split_labels = get_split_labels(home)
    default_source = next(split for split in scan_counts if split.endswith(":train"))
    source = TRAIN_FORM.select("Train on", "source", split_labels, default_source)
    extra_sources = TRAIN_FORM.select_multiple(
        "And on", "more", split_labels, placeholder="No further source", wrap=True
    )
    source_scan_count = sum(scan_counts[split] for split in {source, *extra_sources})
    default_targets = _get_default_targets(list(scan_counts), source)
    targets = TRAIN_FORM.select_multiple("Score on", "targets", split_labels, default_targets, wrap=True)
    weather = select_weather_conditions(TRAIN_FORM)
    preset = TRAIN_FORM.select("Preset", "preset", PRESETS.keys(), help=PRESET_HELP)
    schemas = get_recipe_schemas(home)
    defaults = resolve_recipe(preset, source_scan_count).model_dump(mode="json")
    with suppress(ValidationError):  # an invalid batch size is reported when the run is queued
        batch_override = {"batch_size": RECIPE_FORM.get("batch_size", defaults["batch_size"])}
        defaults["steps"] = resolve_recipe(preset, source_scan_count, batch_override).steps
    with st.expander("Recipe"):
        recipe_overrides = render_schema_form(RECIPE_FORM, schemas, defaults)
    return _SharedFields([source, *extra_sources], targets, weather, preset, recipe_overrides)


def _get_default_targets(splits: list[str], source: str) -> list[str]:
    """Return the user's evaluation splits if there are one or two, and otherwise the `val` split of `source`."""
    user_splits = [
        split
        for split in splits
        if split.endswith((":val", ":all")) and split.partition(":")[0] not in BUILT_IN_DATASETS
    ]
    if 0 < len(user_splits) <= 2:
        return user_splits
    return [split for split in splits if split == f"{source.partition(':')[0]}:val"]
