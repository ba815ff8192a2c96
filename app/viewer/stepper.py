"""Previous and Next buttons. Streamlit merges rapid clicks on a button, so these sum their clicks in the browser."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

_WIDGET_KEY = "stepper"
_HTML = '<div class="stepper"><button value="-1">Previous</button><button value="1">Next</button></div>'


@cache
def _get_component() -> Any:
    js = (Path(__file__).with_name("web") / "stepper.js").read_text("utf-8")
    return st.components.v2.component("squall_stepper", html=_HTML, js=js, isolate_styles=False)


def render_stepper(on_step: Callable[[int], None]) -> None:
    """Render the buttons. The callback `on_step` receives the net number of steps forward since its last call."""
    # The total that was last passed on, by series. Each new pair of buttons starts a new series.
    applied_totals: dict[float, int] = st.session_state.setdefault("applied step totals", {})

    def handle_change() -> None:
        if click_sum := st.session_state[_WIDGET_KEY].get("sum"):
            step_count = click_sum["total"] - applied_totals.get(click_sum["series"], 0)
            applied_totals[click_sum["series"]] = click_sum["total"]
            on_step(step_count)

    if click_sum := _get_component()(key=_WIDGET_KEY, on_sum_change=handle_change).get("sum"):
        applied_totals.setdefault(click_sum["series"], click_sum["total"])  # clicks from before the server restarted
