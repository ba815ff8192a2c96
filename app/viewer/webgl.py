"""Sends a scene to the browser, where the JavaScript in web/ renders it."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
import xxhash

from squall.reports.scene import Layer, Scene

_WEB_DIRECTORY = Path(__file__).with_name("web")
_VIEWER_SCRIPTS = (
    "shared",
    "camera",
    "pointer",
    "webgl_renderer",
    "software_renderer",
    "legend",
    "tooltip",
    "png_export",
    "html_export",
    "viewer",
)


def _concatenate_scripts(*names: str) -> str:
    """Their imports are stripped, since Streamlit takes a single inline module."""
    return "\n".join(
        re.sub(r"(?m)^import .*$", "", (_WEB_DIRECTORY / f"{name}.js").read_text("utf-8")) for name in names
    )


@cache
def get_viewer_component(name: str, *entry_scripts: str) -> Any:
    """Return the Streamlit component `name`, made of the viewer's scripts followed by `entry_scripts`."""
    js = _concatenate_scripts(*_VIEWER_SCRIPTS)
    css = (_WEB_DIRECTORY / "viewer.css").read_text("utf-8")
    source_script = f"globalThis.squallSource = {json.dumps({'js': js, 'css': css})};"  # embedded by Save HTML
    return st.components.v2.component(
        name, js=f"{js}\n{_concatenate_scripts(*entry_scripts)}\n{source_script}", css=css
    )


@cache
def _get_cloud_component() -> Any:
    return st.components.v2.component("squall_cloud", js=_concatenate_scripts("shared", "cloud_component"))


def _compute_digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def encode_message(header: dict[str, Any], *arrays: bytes) -> bytes:
    """Return the JSON `header`, prefixed by its length as a little-endian uint32 and followed by `arrays`."""
    header_bytes = json.dumps(header).encode()
    return b"".join([len(header_bytes).to_bytes(4, "little"), header_bytes, *arrays])


def _serialize_layer(title: str, layer: Layer) -> dict[str, Any]:
    return {
        "title": title,
        "count": len(layer.values),
        "swatches": [swatch._asdict() for swatch in layer.swatches],
        "cloud": layer.cloud,
        "classes": layer.classes,
        "hover": layer.hover,
        "ramp": layer.ramp and layer.ramp._asdict(),
    }


def encode_scene_messages(scene: Scene, key: str) -> list[bytes]:
    """Return a message with the scene's layers, followed by one message for each of its point clouds."""
    scene = scene.subsample()
    clouds = [np.concatenate([rows[:, :3], rows[:, 3:]], None, dtype="<f4").tobytes() for rows in scene.clouds]
    digests = list(map(_compute_digest, clouds))
    arrays = [array.tobytes() for layer in scene.layers.values() for array in (layer.build_palette(), layer.values)]
    header = {
        "key": key,
        "clouds": digests,
        "panes": scene.panes,
        "camera": scene.camera._asdict(),
        "subject": scene.subject,
        "name": scene.name,
        "caption": scene.caption,
        "source": scene.source and scene.source._asdict(),
        "layers": [_serialize_layer(title, layer) for title, layer in scene.layers.items()],
        "values": list(map(_compute_digest, arrays)),
    }
    cloud_headers = [
        {"key": key, "slot": index, "digest": digests[index], "count": len(rows)}
        for index, rows in enumerate(scene.clouds)
    ]
    return [encode_message(header, *arrays), *map(encode_message, cloud_headers, clouds, strict=True)]


def render_scene(scene: Scene, key: str) -> list[str]:
    """Render `scene` in the viewer, and return the titles of the panes that the user has open.

    Each point cloud is sent in a separate element, which Streamlit does not resend while it is unchanged.
    """
    layers, *clouds = encode_scene_messages(scene, key)
    with st.container(gap=None):
        component = get_viewer_component("squall_viewer", "scene_component")
        state = component(key=key, data=layers, on_shown_change=lambda: None)
        for index, data in enumerate(clouds):
            _get_cloud_component()(key=f"{key}-cloud-{index}", data=data)
    view_state = state.get("shown") or {}
    open_panes = [title for title in view_state.get("panes", []) if title in scene.layers]
    return open_panes if open_panes and view_state.get("offered") == scene.panes else scene.panes
