"""The viewer's comparison layers and its PyVista export."""

import numpy as np
import pytest

from app.viewer.image_export import export_pyvista_html
from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.export.inspection import Inspection
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import read_array
from squall.reports.layers import CHANGE, ERROR, build_inspection_scene, build_scan_scene
from tests.support.scans import make_synthetic_scan

CAR, ROAD, POLE = (SEMANTIC_KITTI.indices[name] for name in ("car", "road", "pole"))


def build_inspection(*labels):
    truth = np.uint8([CAR, CAR, CAR, CAR, ROAD, ROAD, IGNORE])
    return Inspection(
        "",
        0,
        SEMANTIC_KITTI,
        make_synthetic_scan().xyz[:7],
        np.zeros(7),
        truth,
        np.uint8(labels),
        np.zeros((19, 3), int),
    )


def get_swatch_names(layer):
    return [layer.swatches[value].name for value in layer.values]


def test_inspection_scene_marks_points_fixed_broken_or_both_wrong():
    candidate = build_inspection(CAR, CAR, ROAD, ROAD, CAR, POLE, CAR)
    versus = ("b", build_inspection(CAR, ROAD, CAR, POLE, ROAD, ROAD, POLE))
    unchanged = "both right or unscored"
    scan = read_array(candidate.xyz, ReadOptions())
    all_classes_scene, car_scene = (build_inspection_scene(candidate, versus, name, scan) for name in (None, "car"))
    assert get_swatch_names(all_classes_scene.layers[CHANGE]) == [
        unchanged,
        "fixed",
        "broken",
        "both wrong",
        "broken",
        "broken",
        unchanged,
    ]
    assert get_swatch_names(car_scene.layers[CHANGE]) == [
        unchanged,
        "fixed",
        "broken",
        "both wrong",
        "broken",
        unchanged,
        unchanged,
    ]
    assert get_swatch_names(car_scene.layers[ERROR])[2:5] == ["missed", "missed", "false"]


@pytest.mark.slow
def test_export_pyvista_html_embeds_points(home):
    small_scene, large_scene = (build_scan_scene(make_synthetic_scan(point_count=points)) for points in (30, 30_000))
    assert len(export_pyvista_html(home, large_scene)) > len(export_pyvista_html(home, small_scene)) + 30_000 * 8
