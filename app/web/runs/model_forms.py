"""The forms that evaluate an existing model, score uploaded predictions and import a checkpoint."""

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app.web.actions import render_queue_button
from app.web.form_fields import get_split_labels, select_weather_conditions
from app.web.runs.schema_form import render_number_field
from app.web.state import SessionState
from engine.common.errors import SquallError
from engine.networks.compute import Compute
from engine.scoring.prediction_ids import OPTION_BY_IDS
from squall.home import Home
from squall.models import exchange
from squall.models.queries import list_model_names
from squall.runs.queue import generate_unused_name, queue_job
from squall.runs.requests import build_evaluate_spec, validate_name


def render_evaluation_form(home: Home) -> None:
    """Render the form that queues an evaluation of a stored model."""
    form = SessionState("score")
    model = form.select("Model", "model", list_model_names(home, runnable=True))
    targets = form.select_multiple("Score on", "targets", get_split_labels(home), wrap=True)
    weather = select_weather_conditions(form)

    def queue_run() -> str:
        queue_job(home, model, build_evaluate_spec(home, model, targets, weather, Compute()))
        return f"Queued the scoring of {model}"

    render_queue_button("Queue scoring", "queue-score", queue_run)


def render_predictions_form(home: Home) -> None:
    """Render the form that queues the scoring of an uploaded zip of predictions."""
    form = SessionState("predictions")
    split_labels = get_split_labels(home)
    help_text = "`.label` files as `sequences/08/predictions/000000.label`, or all in one directory."
    file = st.file_uploader("A zip of predictions", ["zip"], help=help_text)
    default_target = next(split for split in split_labels if split.endswith((":val", ":all")))
    target = form.select("They are for", "target", split_labels, default_target)
    id_scheme = form.select_optional(
        "They hold", "ids", OPTION_BY_IDS.keys(), placeholder="What the target's benchmark takes"
    )
    name = form.render_text_input("The model's name", "name")
    weather = select_weather_conditions(form, "The zip also has the directories of `squall weather` for")

    def queue_run() -> str:
        model, upload = _read_upload(home, name, file)
        queue_job(home, model, exchange.build_score_spec(home, model, target, upload, id_scheme, weather))
        return f"Queued the scoring of {model}"

    render_queue_button("Score them", "queue-predictions", queue_run, disabled=not file)


def render_checkpoint_form(home: Home) -> None:
    """Render the form that queues the import of an uploaded checkpoint."""
    file = st.file_uploader("A checkpoint", help="A `.pt` file of the PointDR or DGUIL code, or Squall's own export.")
    form = SessionState("checkpoint")
    name = form.render_text_input("The model's name", "name")
    help_text = "A `.pt` file does not record it."
    voxel_size = render_number_field(form, "Voxel size in metres", "voxel_size", 0.05, 0.01, help=help_text)

    def queue_run() -> str:
        model, upload = _read_upload(home, name, file)
        queue_job(home, model, exchange.build_import_spec(home, upload, voxel_size))
        return "Queued. Once it is in, choose Score."

    render_queue_button("Import it", "queue-checkpoint", queue_run, disabled=not file)


def _read_upload(home: Home, name: str, file: UploadedFile | None) -> tuple[str, exchange.Upload]:
    """Return the validated model name, which defaults to the file's stem, and the file's contents."""
    if file is None:
        raise SquallError("Upload a file first.")
    name = validate_name(name.strip() or generate_unused_name(home, file.name.rpartition(".")[0]))
    return name, exchange.Upload(file.name, file.getvalue())
