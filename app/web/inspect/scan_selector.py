"""The Dataset tab: selects a split and one of its scans."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

import streamlit as st

from app.viewer.stepper import render_stepper
from app.web.form_fields import get_split_labels, get_split_scan_counts
from app.web.state import URL_STATE, SessionState
from engine.common.text import format_count
from engine.export.inspection import Inspection
from squall.home import Home

SAMPLE_SPLIT = "streets:val"
# Only a worker knows a named scan's index and a split's recorded weathers. Steps are held here until it reports them.
_PENDING_STEPS = SessionState("inspect")


def select_scan(home: Home) -> tuple[str, int | str]:
    """Render the controls, and return the split and the scan's index or name in it."""
    splits = get_split_labels(home)
    requested_split = str(URL_STATE.get("split"))
    if requested_split.partition("@")[0] in splits:  # a board may use a label map that the menu does not list
        splits.setdefault(requested_split, requested_split)
    default_split = next(split for split in splits if split.endswith((":val", ":all")))
    split = URL_STATE.select("Dataset", "split", splits, default_split, resets=["scan", "recorded"])
    with st.container():  # the widgets below keep their position when the menu appears
        indices_by_weather = _get_indices_by_weather()
        if indices_by_weather is not None and (indices_by_weather or URL_STATE.get("recorded")):
            labels = {
                name: f"{name} ({format_count(len(indices), 'scan')})" for name, indices in indices_by_weather.items()
            }
            URL_STATE.select_optional("Recorded weather", "recorded", labels, placeholder="All scans")
    scan_help = "Its name, such as `08/000005`, or its number in the split, such as `#3`."
    URL_STATE.render_text_input("Scan", "scan", "#1", help=scan_help, resets=["recorded"])
    render_stepper(partial(_apply_steps, home))
    return split, _get_selected_scan()


def sync_scan_position(home: Home, inspection: Inspection) -> None:
    """Apply the pending steps and the selected weather, now that `inspection` gives the scan's index and its weathers.

    Reruns the page if that selects another scan or changes the weather menu.
    """
    is_menu_stale = _get_indices_by_weather() != inspection.scan_indices_by_weather
    st.session_state["recorded weathers"] = {URL_STATE.get("split"): inspection.scan_indices_by_weather}
    indices = _get_selected_indices(home)
    if indices and (_get_pending_step_count() or inspection.scan_index not in indices):
        _move_to_scan(indices, inspection.scan_index, _get_pending_step_count())
        st.rerun()
    if is_menu_stale:
        st.rerun()


def _get_selected_scan() -> int | str:
    """Return the zero-based index if the `scan` parameter is `#N`, and otherwise the scan's name."""
    scan = str(URL_STATE.get("scan", "")).strip() or "#1"
    return int(scan[1:]) - 1 if scan[:1] == "#" and scan[1:].isdecimal() else scan


def _apply_steps(home: Home, steps: int) -> None:
    scan = _get_selected_scan()
    if isinstance(scan, int) and (indices := _get_selected_indices(home)):
        _move_to_scan(indices, scan, steps)
    else:
        _PENDING_STEPS.set(origin=(URL_STATE.get("split"), scan), steps=_get_pending_step_count() + steps)


def _get_pending_step_count() -> int:
    return (
        _PENDING_STEPS.get("steps")
        if _PENDING_STEPS.get("origin") == (URL_STATE.get("split"), _get_selected_scan())
        else 0
    )


def _get_indices_by_weather() -> dict[str, list[int]] | None:
    """Return the selected split's scan indices by recorded weather, or None until a worker has reported them."""
    return st.session_state.get("recorded weathers", {}).get(URL_STATE.get("split"))


def _get_selected_indices(home: Home) -> Sequence[int]:
    """Return the scan indices to step through. Empty if they are not known yet, or the dataset was removed."""
    if weather := URL_STATE.get("recorded"):
        return (_get_indices_by_weather() or {}).get(weather, [])
    return range(get_split_scan_counts(home).get(URL_STATE.get("split").partition("@")[0], 0))


def _move_to_scan(indices: Sequence[int], start_index: int, steps: int) -> None:
    """Select the scan that is `steps` after the first of `indices` at or after `start_index`, wrapping around."""
    _PENDING_STEPS.set(origin=None)
    URL_STATE.set(scan=f"#{indices[(bisect_left(indices, start_index) + steps) % len(indices)] + 1}")
