"""The content of a 3D view, independent of the renderer.

The field names of Swatch, Ramp, Camera and FileTransform are keys of the JSON that the WebGL component reads.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

BACKGROUND = "#14171c"
MAX_DRAWN_POINTS = 600_000
RGB = tuple[int, int, int]
HoverMode = Literal["all", "own", "none"]  # the panes of a cloud whose tooltips show a layer's value


class Swatch(NamedTuple):
    """A legend entry: the name and colour of one value of a categorical layer."""

    value: int
    name: str
    rgb: RGB
    detail: str = ""


class Ramp(NamedTuple):
    """A continuous colour scale, on which the values 0 to 255 stand for `low` to `high`."""

    low: float
    high: float
    unit: str
    stops: tuple[RGB, ...]  # evenly spaced
    capped: bool = False  # 255 also stands for anything above `high`


@dataclass(frozen=True)
class Layer:
    """One colouring of a cloud, by `swatches` or by a `ramp`."""

    cloud: int  # an index into `Scene.clouds`
    values: np.ndarray  # uint8, one for each point
    swatches: tuple[Swatch, ...] = ()
    ramp: Ramp | None = None
    classes: bool = False  # `values` are train ids, so the layer shares the class legend
    hover: HoverMode = "own"

    def build_palette(self) -> np.ndarray:
        """Return the colour of each value, as a (256, 3) uint8 array."""
        if self.ramp:
            stop_values = np.linspace(0, 255, len(self.ramp.stops))
            channels = [np.interp(range(256), stop_values, channel) for channel in zip(*self.ramp.stops, strict=True)]
            return np.stack(channels, 1).astype(np.uint8)
        palette = np.zeros((256, 3), np.uint8)
        for swatch in self.swatches:
            palette[swatch.value] = swatch.rgb
        return palette


class Camera(NamedTuple):
    """An orbit camera that looks at `target` from `distance` metres. Angles are in degrees; yaw 0 is on the +x side."""

    target: tuple[float, float, float] = (3, 0, -2)
    yaw: float = 205
    pitch: float = 36
    distance: float = 52

    def get_position(self) -> np.ndarray:
        """Return the camera's x, y and z in the scene's frame."""
        yaw, pitch = np.radians([self.yaw, self.pitch])
        direction = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
        return self.target + self.distance * direction


class FileTransform(NamedTuple):
    """Maps drawn coordinates back to those in the scan's file, which are `xyz @ axes + origin`."""

    axes: list[list[float]]
    origin: list[float]
    decimals: int  # enough to resolve a millimetre in the file's unit
    sensor_z: float  # in drawn coordinates


@dataclass(frozen=True)
class Scene:
    """Point clouds, their layers, and the panes and camera to open with."""

    clouds: list[np.ndarray]  # float32 rows of x, y, z and optionally the file's intensity
    layers: dict[str, Layer]  # by title
    panes: list[str]  # the titles of the layers to show side by side, with one camera
    camera: Camera = field(default_factory=Camera)
    source: FileTransform | None = None  # None if the file's own coordinates are drawn
    subject: str = ""  # the viewer keeps the user's camera until this changes
    name: str = "scene"  # the stem of saved files
    caption: str = ""  # drawn into saved files

    def subsample(self) -> Scene:
        """Return this scene with every Nth point, so that no cloud has more than MAX_DRAWN_POINTS."""
        stride = math.ceil(max(map(len, self.clouds)) / MAX_DRAWN_POINTS)
        layers = {title: replace(layer, values=layer.values[::stride]) for title, layer in self.layers.items()}
        return replace(self, clouds=[cloud[::stride] for cloud in self.clouds], layers=layers)
