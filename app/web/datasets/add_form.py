"""The form that registers a dataset directory on the server."""

from pathlib import Path

import streamlit as st

from app.web.account import can_change, is_local_visitor
from app.web.actions import render_action_button
from app.web.common import display_user_errors
from app.web.state import URL_STATE, SessionState
from engine.common.errors import SquallError
from engine.datasets import KIND_NAMES
from engine.datasets.description import FOLDER_KIND
from squall.datasets.registration import ClassesFile, add_dataset, resolve_data_path
from squall.home import Home
from squall.reports.escaping import escape_markdown

FORM = SessionState("add-dataset")
NO_DATA_ROOTS_MESSAGE = (
    "To add a dataset from another machine, the server needs `SQUALL_DATA_ROOTS`: the directories that visitors may "
    "choose from. Or run `squall dataset add` there."
)


def render_add_dataset_form(home: Home) -> None:
    """Render the form, for a visitor with full access. A remote visitor is limited to SQUALL_DATA_ROOTS."""
    if not can_change(home):
        return
    with st.expander("Add a dataset", icon=":material/add:"), display_user_errors():
        is_local = is_local_visitor()
        data_roots = home.settings.data_root_paths
        if not (is_local or data_roots):
            st.caption(NO_DATA_ROOTS_MESSAGE)
            return
        location = "on the server" if is_local else f"under {' or '.join(map(str, data_roots))}"
        path_help = escape_markdown(f"A full path {location}. Its files stay there.")
        with st.container(horizontal=True):
            name = FORM.render_text_input("Name", "name", width=200).strip()
            path = FORM.render_text_input("Folder", "folder", help=path_help).strip()
            kind = FORM.select("Kind", "kind", KIND_NAMES.keys(), width=200)
        file = st.file_uploader("Its classes file", ["toml"], max_upload_size=1) if kind == FOLDER_KIND else None
        classes_file = ClassesFile(file.name, file.getvalue()) if file else None

        def register_dataset() -> str | None:
            """Register the dataset, and return the first error in a sample of its scans, or None."""
            if not path.startswith(("/", "~/")) or "\0" in path:
                raise SquallError("Give the directory's full path, which starts with /.")
            directory = Path(path) if is_local else resolve_data_path(home, Path(path))
            return add_dataset(home, name, directory, kind, classes=classes_file)

        for warning in render_action_button("Add it", "add", register_dataset, type="primary"):
            URL_STATE.set(dataset=name)
            render_message = st.warning if warning else st.success
            render_message(escape_markdown(f"Added {name}. {warning or ''}"))
