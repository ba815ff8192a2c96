"""Builds 3D scenes, with their colour layers, from scans and models' predictions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.classes import IGNORE, ClassSet
from engine.export.inspection import Inspection
from engine.scans.scan import Scan
from engine.scans.standalone import StandaloneScan
from engine.scoring.scores import Scores
from squall.reports.scene import RGB, Camera, FileTransform, HoverMode, Layer, Ramp, Scene, Swatch

GREY = (138, 143, 152)
LIGHT_GREY = (176, 182, 190)
RED = (222, 45, 38)
GREEN = (0, 158, 115)
AMBER = (240, 160, 0)
VIOLET = (150, 90, 220)
SEQUENTIAL_COLORS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (240, 215, 30))
UNCERTAINTY_COLORS = ((120, 150, 190), (240, 200, 80), (240, 120, 30), (200, 20, 40))
CLOSE_UP_DISTANCE_METRES = 26
ERROR_CELL_METRES = 4  # of the grid in which the densest errors are searched
MAX_PERCENTILE_POINTS = 5000  # a larger cloud is subsampled to estimate its extent

# Titles of layers
PREDICTION = "Prediction"
TRUTH = "Ground truth"
ERROR = "Error"
CHANGE = "Fixed or broken"
DISAGREEMENT = "Disagreement"
CONFIDENCE_STD = "Spread over PUM draws"
UNSTABLE = "Label under a small turn"
FLIPPED = "Flipped by the weather"
IN_WEATHER_SUFFIX = " in the weather"

NamedInspection = tuple[str, Inspection]  # a model's name and its inspection


class _Category(NamedTuple):
    name: str
    rgb: RGB
    mask: np.ndarray


def build_class_layer(labels: np.ndarray, classes: ClassSet, scores: Scores | None = None) -> Layer:
    """Return a layer coloured by class. Its legend has each present class's percentage of points, and any IoU."""
    point_counts = np.bincount(labels, minlength=IGNORE + 1)
    swatches = []
    for class_id, name in enumerate(classes.names):
        iou = scores.iou[name] if scores else None
        if point_counts[class_id] or iou is not None:
            detail = f"{point_counts[class_id] / len(labels):.1%}" + ("" if iou is None else f", IoU {iou:.0f}")
            swatches.append(Swatch(class_id, name, tuple(classes.colours[class_id].tolist()), detail))
    if point_counts[IGNORE]:
        swatches.append(Swatch(IGNORE, "unlabelled", GREY))
    return Layer(0, labels, tuple(swatches), classes=True, hover="all")


def build_scan_scene(scan: Scan) -> Scene:
    """Return a scene of `scan`'s ground truth, with layers for intensity and height."""
    layers = {TRUTH: build_class_layer(scan.labels, scan.classes)} | _build_sensor_layers(scan.xyz, scan.intensity)
    return Scene([scan.xyz], layers, [TRUTH])


def build_inspection_scene(
    inspection: Inspection,
    versus: NamedInspection | None,
    class_name: str | None,
    standalone: StandaloneScan,
    subject: str = "",
) -> Scene:
    """Return a scene of a model's prediction, its errors and its uncertainty, and those of a second model `versus`.

    With `class_name`, only the points that have that class, in the ground truth or a prediction, can be wrong.
    """

    def select_labels(labels: np.ndarray) -> np.ndarray:
        return labels == inspection.classes.indices[class_name] if class_name else labels

    truth = select_labels(inspection.truth)
    is_scored = inspection.truth != IGNORE
    prediction = select_labels(inspection.labels)
    is_wrong = (prediction != truth) & is_scored
    layers = {PREDICTION: build_class_layer(inspection.labels, inspection.classes, inspection.scores)}
    panes = [PREDICTION]
    if inspection.has_truth:
        if class_name:
            errors = [_Category("missed", RED, is_wrong & truth), _Category("false", AMBER, is_wrong)]
        else:
            errors = [_Category("wrong", RED, is_wrong)]
        layers[TRUTH] = build_class_layer(inspection.truth, inspection.classes)
        layers[ERROR] = _build_category_layer(errors, "right or unscored")
        panes.append(TRUTH)
    if versus:
        other_name, other = versus
        other_prediction = select_labels(other.labels)
        title = f"{PREDICTION} of {other_name}"
        layers[title] = build_class_layer(other.labels, other.classes, other.scores)
        disagreement = _Category("disagree", VIOLET, prediction != other_prediction)
        layers[DISAGREEMENT] = _build_category_layer([disagreement], "agree")
        panes += [title, CHANGE if inspection.has_truth else DISAGREEMENT]
        if inspection.has_truth:
            layers[CHANGE] = _build_change_layer(is_wrong, (other_prediction != truth) & is_scored)
    elif class_name and inspection.has_truth:
        panes.append(ERROR)
    layers |= _build_uncertainty_layers(inspection) | _build_sensor_layers(inspection.xyz, inspection.intensity)
    if CONFIDENCE_STD in layers:
        panes = [*panes[:3], CONFIDENCE_STD]
    camera = _select_camera(inspection.xyz, is_wrong if class_name and inspection.has_truth else None)
    cloud = _build_inspection_cloud(inspection, standalone)
    return Scene([cloud], layers, panes, camera, _build_file_transform(standalone), f"{subject} {class_name}")


def build_sweep_scene(standalone: StandaloneScan, labels: np.ndarray, unstable: np.ndarray, classes: ClassSet) -> Scene:
    """Return a scene of one sweep's predicted `labels` and its mask of `unstable` points.

    The legend has every class and no numbers, so that it stays the same while a drive plays.
    """
    swatches = [
        Swatch(class_id, name, tuple(classes.colours[class_id].tolist())) for class_id, name in enumerate(classes.names)
    ]
    if (labels == IGNORE).any():
        swatches.append(Swatch(IGNORE, "unlabelled", GREY))
    xyz = standalone.scan.xyz
    layers = {
        PREDICTION: Layer(0, labels, tuple(swatches), classes=True, hover="all"),
        UNSTABLE: Layer(0, unstable.view(np.uint8), (Swatch(1, "changes", RED), Swatch(0, "stays", LIGHT_GREY))),
    }
    layers |= _build_sensor_layers(xyz, standalone.scan.intensity)
    cloud = _append_file_intensity(xyz, standalone)
    return Scene([cloud], layers, [PREDICTION], _select_camera(xyz), _build_file_transform(standalone))


def merge_weather_scenes(before: Scene, after: Scene, weathered: Inspection, class_name: str | None) -> Scene:
    """Return one scene that shows each model `before` and `after` simulated weather.

    A single model also gets a pane for its flipped labels and, with `class_name`, one for its errors in the weather.
    """
    assert weathered.retained_mask is not None and weathered.false_return_mask is not None
    is_flipped = weathered.labels != before.layers[PREDICTION].values[weathered.retained_mask]
    categories = [_Category("false return", VIOLET, weathered.false_return_mask), _Category("flipped", RED, is_flipped)]
    weather_layers = {title + IN_WEATHER_SUFFIX: layer for title, layer in after.layers.items()}
    weather_layers[FLIPPED] = _build_category_layer(categories, "unchanged")
    prediction_titles = [title for title in before.layers if title.startswith(PREDICTION)]
    panes = [title + suffix for title in prediction_titles for suffix in ("", IN_WEATHER_SUFFIX)]
    if len(prediction_titles) == 1:
        panes.append(FLIPPED)
        if class_name and ERROR in after.layers:
            panes.append(ERROR + IN_WEATHER_SUFFIX)
    if CONFIDENCE_STD in before.layers:
        panes = [*panes[:3], CONFIDENCE_STD]
    layers = before.layers | {title: replace(layer, cloud=1) for title, layer in weather_layers.items()}
    return replace(before, clouds=before.clouds + after.clouds, layers=layers, panes=panes)


def _build_category_layer(categories: list[_Category], default_name: str) -> Layer:
    """Give each point the first of `categories` whose mask has it, or else the category `default_name`."""
    masks = [category.mask for category in categories]
    values = np.select(masks, range(len(categories)), len(categories)).astype(np.uint8)
    point_counts = np.bincount(values, minlength=len(categories) + 1)
    legend = [*((category.name, category.rgb) for category in categories), (default_name, LIGHT_GREY)]
    swatches = (Swatch(value, name, rgb, f"{point_counts[value]:,}") for value, (name, rgb) in enumerate(legend))
    return Layer(0, values, tuple(swatches))


def _build_change_layer(is_wrong: np.ndarray, is_other_wrong: np.ndarray) -> Layer:
    categories = [
        _Category("both wrong", AMBER, is_wrong & is_other_wrong),
        _Category("broken", RED, is_wrong),
        _Category("fixed", GREEN, is_other_wrong),
    ]
    return _build_category_layer(categories, "both right or unscored")


def _build_ramp_layer(values: np.ndarray, ramp: Ramp, hover: HoverMode) -> Layer:
    quantized = np.rint((values - ramp.low) * (255 / (ramp.high - ramp.low))).clip(0, 255).astype(np.uint8)
    return Layer(0, quantized, ramp=ramp, hover=hover)


def _build_sensor_layers(xyz: np.ndarray, intensity: np.ndarray) -> dict[str, Layer]:
    """Return the intensity and height layers. They are quantised, so the tooltip shows the file's values instead."""
    layers = {}
    if intensity.any():
        layers["Intensity"] = _build_ramp_layer(intensity, Ramp(0, 1, "", SEQUENTIAL_COLORS), "none")
    low, high = np.percentile(_subsample_points(xyz)[:, 2], [1, 99]).tolist()
    layers["Height"] = _build_ramp_layer(xyz[:, 2], Ramp(low, max(high, low + 0.1), " m", SEQUENTIAL_COLORS), "none")
    return layers


def _build_uncertainty_layers(inspection: Inspection) -> dict[str, Layer]:
    layers = {}
    if inspection.confidence is not None:
        ramp = Ramp(0, 100, "%", UNCERTAINTY_COLORS[::-1])
        layers["Confidence"] = _build_ramp_layer(inspection.confidence * 100, ramp, "all")
    if inspection.entropy is not None:
        ramp = Ramp(0, 0.8, "", UNCERTAINTY_COLORS, capped=True)
        layers["Entropy"] = _build_ramp_layer(inspection.entropy, ramp, "own")
    if inspection.confidence_std is not None:
        ramp = Ramp(0, 30, "%", UNCERTAINTY_COLORS, capped=True)
        layers[CONFIDENCE_STD] = _build_ramp_layer(inspection.confidence_std * 100, ramp, "own")
    return layers


def _subsample_points(xyz: np.ndarray) -> np.ndarray:
    return xyz[:: len(xyz) // MAX_PERCENTILE_POINTS + 1]


def _select_camera(xyz: np.ndarray, error_mask: np.ndarray | None = None) -> Camera:
    """Return a close-up of the densest errors, the default view for a street-sized cloud, or one that fits `xyz`."""
    if error_mask is not None and error_mask.any():
        cells, error_counts = np.unique(np.rint(xyz[error_mask] / ERROR_CELL_METRES), axis=0, return_counts=True)
        target = ERROR_CELL_METRES * cells[error_counts.argmax()]
        return Camera(tuple(target.tolist()), distance=CLOSE_UP_DISTANCE_METRES)
    low, high = np.percentile(_subsample_points(xyz), [2, 98], axis=0)
    diagonal_metres = float(np.linalg.norm(high - low))
    if 10 < diagonal_metres < 300:
        return Camera()
    return Camera(tuple(((low + high) / 2).tolist()), distance=max(1.5 * diagonal_metres, 1))


def _build_inspection_cloud(inspection: Inspection, standalone: StandaloneScan) -> np.ndarray:
    """Return the points with any intensity in the file's scale. After simulated weather, that is the simulated one."""
    if inspection.retained_mask is None:
        return _append_file_intensity(inspection.xyz, standalone)
    if not standalone.intensity_scale:
        return inspection.xyz
    return np.column_stack([inspection.xyz, inspection.intensity * standalone.intensity_scale])


def _append_file_intensity(xyz: np.ndarray, standalone: StandaloneScan) -> np.ndarray:
    raw_intensity = standalone.points.intensity
    if raw_intensity is None:
        return xyz
    return np.column_stack([xyz, raw_intensity[standalone.valid_mask].astype(np.float32)])


def _build_file_transform(standalone: StandaloneScan) -> FileTransform:
    transform = standalone.transform
    return FileTransform(
        axes=(transform.rotation / transform.metres_per_unit).tolist(),
        origin=(transform.origin / transform.metres_per_unit).tolist(),
        decimals=3 + round(np.log10(transform.metres_per_unit)),
        sensor_z=standalone.sensor_z,
    )
