"""The tabs of the forms that queue runs.

Messages are rendered below a form's button. Above it, a message caused by an edit would move the button mid-click.
"""

import streamlit as st

from app.web.runs.model_forms import render_checkpoint_form, render_evaluation_form, render_predictions_form
from app.web.runs.training_forms import render_study_form, render_training_form
from app.web.state import URL_STATE
from engine.datasets import BUILT_IN_DATASETS
from squall.datasets.queries import list_datasets
from squall.home import Home
from squall.services import get_available_methods

FORMS = {  # the tab label and the renderer, by the `form` query parameter
    "train": ("Train", render_training_form),
    "study": ("A study", render_study_form),
    "score": ("Score", render_evaluation_form),
    "predictions": ("Predictions", render_predictions_form),
    "checkpoint": ("Checkpoint", render_checkpoint_form),
}


def render_new_run_form(home: Home) -> None:
    """Render the tabs and the selected form. Raises SquallError if a value in the form is invalid."""
    notice = st.empty()  # a placeholder, so that the form keeps its position and open expanders without the notice
    if list_datasets(home).keys() == BUILT_IN_DATASETS.keys():
        notice.info(
            "`streets` is simulated and needs no download. To use real scans, add them on the Datasets page, "
            "or with `squall dataset add`."
        )
    with st.spinner("Reading the methods"):
        get_available_methods(home)
    labels = {name: label for name, (label, _) in FORMS.items()}
    _, render_form = FORMS[URL_STATE.select_tab("What to queue", "form", labels, wrap=True)]
    render_form(home)
