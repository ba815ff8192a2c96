"""The Upload tab: an uploaded scan, its label file and the options for reading them."""

import re
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app.web.state import SessionState
from engine.classes import SEMANTIC_KITTI
from engine.common.errors import build_validated
from engine.datasets.description import BUILT_IN_KINDS, load_built_in_kind
from engine.scans.formats import SCAN_READERS, get_suffix, validate_scan_file
from engine.scans.formats.raw import infer_column_count
from engine.scans.read_options import METRES_PER_UNIT, UP_AXIS_ROTATIONS, ReadOptions
from engine.scans.standalone import StandaloneScan, read_scan_bytes
from squall.home import Home
from squall.models.queries import get_model
from squall.reports.escaping import escape_markdown

LABEL_MAPS = [name for name in BUILT_IN_KINDS if load_built_in_kind(name).resolved_classes == SEMANTIC_KITTI]
INTENSITY_SCALES = {"0 to 1": 1, "0 to 255": 255, "0 to 65535": 65535, "Ignore it": 0}
COLUMNS_HELP = (
    "A number of float32 values, or fields such as `x,y,z,intensity:uint16,_:6`, where `_:6` skips six bytes."
)
AUTO_PLACEHOLDER = "Work it out"
SCAN_HELP = f"{', '.join(SCAN_READERS)}; up to 5 million points. It is deleted once it is segmented."
FORM = SessionState("upload")


@dataclass(frozen=True)
class Upload:
    """The uploaded files, and how to read them."""

    file: UploadedFile
    label_file: UploadedFile | None
    label_map: str
    read_options: ReadOptions

    @property
    def cache_key(self) -> str:
        return repr((self.file.file_id, self.label_file and self.label_file.file_id, self.label_map, self.read_options))

    @property
    def stem(self) -> str:
        return re.split(r"[/\\]", self.file.name)[-1].rpartition(".")[0]

    def load_scan(self) -> StandaloneScan:
        """Return the scan with its ground truth, cached in the session. Raises SquallError if a file is invalid."""
        if st.session_state.get("upload", (None,))[0] != self.cache_key:
            st.session_state["upload"] = self.cache_key, self._read_scan()
        return st.session_state["upload"][1]

    def _read_scan(self) -> StandaloneScan:
        if self.label_file is None:
            return read_scan_bytes(self.file.getvalue(), self.file.name, self.read_options)
        columns = self.read_options.columns or infer_column_count(self.file.size, self.label_file.size)
        read_options = self.read_options.model_copy(update={"columns": columns})
        standalone_scan = read_scan_bytes(self.file.getvalue(), self.file.name, read_options)
        valid_mask = standalone_scan.valid_mask
        label_map = load_built_in_kind(self.label_map).build_label_map()
        labels = label_map.decode_file(self.label_file.getvalue(), self.label_file.name, len(valid_mask))
        return replace(standalone_scan, scan=replace(standalone_scan.scan, labels=labels[valid_mask]))


def select_upload() -> Upload | None:
    """Render the upload controls, and return the upload if there is one. Raises SquallError if it is unsupported."""
    file = st.file_uploader("Scan", help=SCAN_HELP)  # any type, so that the reader can give a conversion hint
    if file is None:
        st.session_state.pop("upload", None)
        return None
    with st.expander("Its ground truth"):
        label_file = st.file_uploader("A .label file", ["label"], key=f"labels of {file.file_id}")
        label_map = FORM.select("Its ids are those of", "ids", LABEL_MAPS)
    with st.expander("How to read it"):
        read_options = select_read_options(FORM, is_raw=get_suffix(file.name) == "bin")
    validate_scan_file(file.name, file.size)
    return Upload(file, label_file, label_map, read_options)


def select_read_options(form: SessionState, is_raw: bool) -> ReadOptions:
    """Render the read options in `form` and return them. `is_raw` adds the column layout of a headerless file.

    Raises SquallError if a value is out of range.
    """
    intensity = form.select_optional("Intensity", "intensity", list(INTENSITY_SCALES), placeholder=AUTO_PLACEHOLDER)
    columns = (
        form.render_text_input("Values in a row", "columns", placeholder=AUTO_PLACEHOLDER, help=COLUMNS_HELP)
        if is_raw
        else ""
    )
    # No bounds, since ReadOptions validates the range.
    number_input = partial(st.number_input, value=None, step=0.1, placeholder=AUTO_PLACEHOLDER)
    return build_validated(
        ReadOptions,
        intensity_scale=INTENSITY_SCALES.get(intensity or ""),
        columns=columns.strip() or None,
        sensor_height=form.render_widget(number_input, "Sensor height in metres", "height", form.get("height")),
        up=form.select("Up axis", "up", list(UP_AXIS_ROTATIONS)),
        units=form.select_optional("Units", "units", list(METRES_PER_UNIT), placeholder="m, unless the file says"),
        level=form.render_toggle("Level a tilted scan", "level", True),
    )


def render_alignment_warnings(home: Home, upload: Upload, model: str) -> str:
    """Render the warnings from aligning `upload` for `model`, and return the notes on how it was read."""
    _, notes, warnings = upload.load_scan().compute_alignment(get_model(home, model).requirements)
    for warning in warnings:
        st.warning(escape_markdown(warning))
    return " ".join(upload.load_scan().notes + notes)
