import shutil
from pathlib import Path

import pytest

from engine.common.errors import SquallError
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from squall.datasets.registration import add_dataset, remove_dataset
from squall.drives.segmentation import build_segment_spec
from tests.support.runs import build_tiny_spec


def build_spec(home, input_paths, output):
    return build_segment_spec(home, None, input_paths, output, None, None, ReadOptions(), Compute())


def test_train_spec_resolves_splits_and_default_options(home, synthetic_kitti):
    spec = build_tiny_spec(home, "dguil", ["toy", "toy:val", "storm"], ema_rate=0.9)
    assert [str(split) for split in (spec.source, *spec.targets)] == ["toy:train", "toy:val", "storm:val"]
    assert (spec.training.options["ema_rate"], spec.training.options["mil_weight"]) == (0.9, 3e-4)


def test_train_spec_error_names_invalid_argument(home, synthetic_kitti):
    for arguments, message in [
        ({"method": "dgui"}, "no method 'dgui'.*dguil"),
        ({"step": 3}, "no setting of source-only named 'step'.*steps"),
        ({"steps": 0}, "steps cannot be 0"),
        ({"method": "dguil", "ema_rate": 2}, "ema_rate: 2 is greater"),
        ({"targets": ["toy:test"]}, "no split of toy named 'test'"),
        ({"targets": []}, "at least one target"),
    ]:
        with pytest.raises(SquallError, match=message):
            build_tiny_spec(home, **arguments)


def test_train_spec_rejects_target_with_copies_of_training_scans(home, synthetic_kitti, tmp_path):
    shutil.copytree(synthetic_kitti / "sequences/00", tmp_path / "copy/08")
    add_dataset(home, "copy", tmp_path / "copy", "semantickitti")
    with pytest.raises(SquallError, match="2 of the 2 scans in copy:val"):
        build_tiny_spec(home, targets=["copy"])


def test_segment_spec_rejects_scans_with_same_output_path(home, synthetic_kitti, tmp_path):
    scan_paths = [synthetic_kitti / f"sequences/{sequence}/velodyne/000000.bin" for sequence in ("00", "01")]
    with pytest.raises(SquallError, match="would all be written"):
        build_spec(home, scan_paths, tmp_path)


def test_segment_spec_rejects_input_as_output(home, synthetic_kitti):
    scan_path = synthetic_kitti / "sequences/00/velodyne/000000.bin"
    with pytest.raises(SquallError, match=r"Cannot write .*\.bin"):
        build_spec(home, [scan_path], scan_path)


def test_segment_spec_rejects_labels_directory_with_or_without_registration(home, synthetic_kitti, monkeypatch):
    monkeypatch.chdir(synthetic_kitti / "sequences/00/labels")
    with pytest.raises(SquallError, match="among the files of the dataset"):
        build_spec(home, [Path("../velodyne")], None)
    remove_dataset(home, "toy")
    with pytest.raises(SquallError, match="ground truth"):
        build_spec(home, [Path("../velodyne")], None)
