"""Buttons with side effects, which run their action only once for a double click."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from squall.reports.escaping import escape_markdown

# Measured from the end of an action, after which another run's button may have moved under the pointer.
DOUBLE_CLICK_SECONDS = 0.8


@dataclass
class _ClickState:
    """One tab's clicks. A second click reruns the script in a new thread, while the first action may be running."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    clicked_at: float = 0
    action_finished_at: float = -math.inf
    results: dict[str, Any] = field(default_factory=dict)  # the last action's result, by its button's key

    def record_click(self) -> None:
        self.clicked_at = time.monotonic()


def render_action_button[T](label: str, key: str, action: Callable[[], T], **button_options: Any) -> list[T]:
    """Render a button that calls `action`, and return `[result]` if it was clicked, else `[]`.

    The second click of a double click returns the first one's result. `action` must not render anything, since a
    further click can stop the script at any rendering call.
    """
    clicks = st.session_state.setdefault("clicks", _ClickState())
    if not st.button(label, key=key, on_click=clicks.record_click, **button_options):
        return []
    with clicks.lock:
        if clicks.clicked_at > clicks.action_finished_at + DOUBLE_CLICK_SECONDS:
            clicks.results = {key: action()}
            clicks.action_finished_at = time.monotonic()
        return [clicks.results[key]] if key in clicks.results else []


def render_queue_button(label: str, key: str, queue: Callable[[], str], **button_options: Any) -> None:
    """Render a primary button that calls `queue` and displays the message that it returns as a toast."""
    for message in render_action_button(label, key, queue, type="primary", **button_options):
        st.toast(escape_markdown(message))
