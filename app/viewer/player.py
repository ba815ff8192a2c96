"""The drive player. It fetches sweeps from an HTTP route that bypasses Streamlit, with a token private to its tab."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from app.viewer.webgl import encode_message, encode_scene_messages, get_viewer_component
from squall.access import AccessDeniedError
from squall.home import format_expected_error
from squall.reports.scene import Scene

_WIDGET_KEY = "player"
_RESPONSE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True, eq=False)
class SweepSource:
    """A drive's sweeps, which the route serves for as long as a session holds a reference to this object."""

    build_scene: Callable[[int], Scene]
    doubt_scores: list[float]  # one for each sweep
    worst_sweeps: list[tuple[int, str]]  # index and name
    token: str = field(default_factory=secrets.token_urlsafe)


_sources_by_token = WeakValueDictionary[str, SweepSource]()


def render_player(source: SweepSource, sweep_index: int, on_stop: Callable[[int], None]) -> None:
    """Render the player at `sweep_index`. The callback `on_stop` receives the index at which the user stops."""
    _sources_by_token[source.token] = source
    data = {
        "address": f"sweeps/{source.token}",
        "doubts": source.doubt_scores,
        "worst": source.worst_sweeps,
        "sweep": sweep_index,
    }

    def handle_stop() -> None:
        if stop := st.session_state[_WIDGET_KEY].get("stop"):
            on_stop(int(stop["sweep"]))

    get_viewer_component("squall_player", "timeline", "player")(key=_WIDGET_KEY, data=data, on_stop_change=handle_stop)


def _send_sweep(request: Request) -> Response:
    source = _sources_by_token.get(request.path_params["token"])
    sweep_index = request.path_params["sweep"]
    if source is None or sweep_index >= len(source.doubt_scores):
        return PlainTextResponse("This drive is no longer open. Reload the page.", 404, _RESPONSE_HEADERS)
    try:
        layers, cloud = encode_scene_messages(source.build_scene(sweep_index), _WIDGET_KEY)
    except AccessDeniedError as error:
        return PlainTextResponse(str(error), 403, _RESPONSE_HEADERS)
    except Exception as error:
        if not (reason := format_expected_error(error)):
            raise
        return PlainTextResponse(reason, 422, _RESPONSE_HEADERS)
    return Response(
        encode_message({"scene": len(layers)}, layers, cloud), 200, _RESPONSE_HEADERS, "application/octet-stream"
    )


SWEEPS_ROUTE = Route("/sweeps/{token}/{sweep:int}", _send_sweep)
