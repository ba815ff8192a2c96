import json

import numpy as np
import pytest

from db.repositories.models import get_model
from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from engine.scans.scan import Scan
from engine.scans.standalone import read_scan_file
from engine.weather import apply_weather
from tests.support.scans import encode_scan
from workers.execution.segmenters import get_cached_segmenter


@pytest.fixture
def street():
    return open_dataset("streets-32", "")["val"][0].read()


def test_weather_writes_same_scan_in_every_format(street, run_squall, tmp_path):
    (tmp_path / "a.bin").write_bytes(encode_scan(street, 5, 255))
    expected = apply_weather(street, "snow:heavy")
    for suffix in ("bin", "ply", "laz", "csv"):
        report = json.loads(run_squall("weather", "a.bin", "--weather=snow:10", "-o", f"b.{suffix}", "--json"))
        assert (report["condition"], report["false_returns"]) == ("snow:heavy", 100 * expected.false.mean())
        written = read_scan_file(tmp_path / f"b.{suffix}", f"b.{suffix}", ReadOptions()).scan
        np.testing.assert_allclose(written.xyz, expected.scan.xyz, atol=1e-4)
        np.testing.assert_allclose(written.intensity, expected.scan.intensity, atol=0.003)
    rings = np.fromfile(tmp_path / "b.bin", "<f4")[4::5]
    np.testing.assert_array_equal(rings, np.flatnonzero(~expected.lost) % 64)


def test_weather_keeps_input_axes_and_units(street, run_squall, tmp_path):
    xyz = street.xyz[:, [0, 2, 1]] * [100, 100, -100]
    np.save(tmp_path / "a.npy", xyz.astype("f4"))
    run_squall("weather", "a.npy", "--weather=snow:heavy", "--up=y", "--units=cm", "-o", "b.csv")
    rows = np.loadtxt(tmp_path / "b.csv", delimiter=",", skiprows=1)
    false_returns = rows[rows[:, 3] == 1, :3]
    assert 500 < np.median(np.linalg.norm(false_returns, axis=1)) < 750
    assert false_returns[:, 1].min() >= xyz[:, 1].min()


def test_weather_error_names_invalid_argument(synthetic_kitti, street, run_squall, tmp_path):
    (tmp_path / "a.bin").write_bytes(encode_scan(street, 4, 0))
    for arguments, message in [
        (["a.bin", "--weather=fog", "-o", "b.bin"], "3 conditions"),
        (["a.bin", "--weather=fog:50", "-o", "a.bin"], "is also an input"),
        (["a.bin", "--weather=intensity_gain:2", "-o", "b.bin"], "it needs intensity"),
        (["--target=toy", "--weather=fog", "-o", synthetic_kitti / "new"], "inside the dataset"),
        (["--target=toy", "--weather=fog", "-o", "."], "not an empty directory"),
    ]:
        assert message in run_squall("weather", *arguments, should_fail=True)


@pytest.mark.slow
def test_score_of_weathered_copies_matches_evaluate(home, synthetic_kitti, run_squall, tmp_path):
    run_squall("train", "--method=source-only", "--source=toy", "--target=toy", "--set=steps=1", "--set=width=0.125")
    weather_options = ["--target=storm", "--weather=fog:10", "--weather=snow:heavy"]
    expected_results = json.loads(run_squall("evaluate", "source-only-1", *weather_options, "--json"))["results"]
    directories = json.loads(run_squall("weather", *weather_options, "-o", "out", "--json"))["folders"]
    assert directories == {"all": "clear", "fog:10": "fog-10", "snow:heavy": "snow-heavy"}
    assert "no predictions in a directory named clear" in run_squall(
        "score", "out", *weather_options, "--name=a", should_fail=True
    )

    segmenter = get_cached_segmenter(home, get_model(home, "source-only-1"), Compute())
    for path in tmp_path.glob("out/*/sequences/val/velodyne/*.bin"):
        rows = np.fromfile(path, "<f4").reshape(-1, 5)
        labels = segmenter(Scan(rows[:, :3].copy(), rows[:, 3] / 255, np.zeros(len(rows), "u1"))).labels
        predictions_directory = path.parent.with_name("predictions")
        predictions_directory.mkdir(exist_ok=True)
        SEMANTIC_KITTI.export_ids[labels].tofile(predictions_directory / f"{path.stem}.label")
    actual_results = json.loads(run_squall("score", "out", *weather_options, "--name=elsewhere", "--json"))["results"]
    assert [result["condition"] for result in actual_results] == ["all", "snow", "rain", "fog:10", "snow:heavy"]
    for expected, actual in zip(expected_results, actual_results, strict=True):
        for key in ("iou", "people_recall_by_range"):
            assert expected.pop(key) == pytest.approx(actual.pop(key), abs=0.05)
        assert len(expected.pop("worst_scans")) == len(actual.pop("worst_scans"))
        assert expected == pytest.approx(actual, abs=0.05)
    assert actual_results[3]["lost"] > 1
    assert actual_results[4]["false_returns"] > 0.2
    for directory in ("out", "out/fog-10", "out/fog-10/sequences/val/predictions"):
        assert "out has the directory layout of" in run_squall(
            "score", directory, "--target=storm", "--name=part", should_fail=True
        )
