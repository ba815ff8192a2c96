import numpy as np
import pytest

from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.datasets.label_maps import TRAIN_IDS, TRAIN_IDS_FROM_ONE
from engine.datasets.split import SplitRef
from engine.scoring.prediction_ids import KITTI_IDS, get_label_map, read_labels, validate_file_sizes, validate_numbering
from engine.scoring.submission import list_directory_predictions, match_files
from tests.support.scans import make_synthetic_scan, write_kitti

TARGET = SplitRef(dataset="a", kind="semantickitti", path="", split="val", label_map="semantickitti")
KITTI_LABEL_MAP = get_label_map(KITTI_IDS, TARGET)
TRUTH = make_synthetic_scan().labels
POINT_COUNT = len(TRUTH)
RAW_IDS = SEMANTIC_KITTI.export_ids[TRUTH]


def write_prediction(directory, values):
    values.tofile(directory / "a.label")
    return list_directory_predictions(directory)[0]


@pytest.mark.parametrize("dtype", ["u1", "<u2", "<i4", "<i8", "<f4", "<f8"])
def test_read_labels_accepts_any_numeric_dtype(tmp_path, dtype):
    file = write_prediction(tmp_path, RAW_IDS.astype(dtype))
    np.testing.assert_array_equal(read_labels(file, KITTI_LABEL_MAP, POINT_COUNT), TRUTH)


def test_read_labels_ignores_instance_ids_that_resemble_float_bits(tmp_path):
    file = write_prediction(tmp_path, RAW_IDS | 0x4200_0000)
    np.testing.assert_array_equal(read_labels(file, KITTI_LABEL_MAP, POINT_COUNT), TRUTH)


def test_read_labels_rejects_scores(tmp_path):
    file = write_prediction(tmp_path, np.linspace(0, 1, POINT_COUNT, dtype="<f4"))
    with pytest.raises(SquallError, match="not those of"):
        read_labels(file, KITTI_LABEL_MAP, POINT_COUNT)


def test_validate_file_sizes_rejects_file_truncated_to_half(tmp_path):
    RAW_IDS[: POINT_COUNT // 2].tofile(tmp_path / "half.label")
    RAW_IDS.tofile(tmp_path / "full.label")
    with pytest.raises(SquallError, match=r"half\.label has 1,500 labels"):
        validate_file_sizes(list_directory_predictions(tmp_path), [POINT_COUNT, POINT_COUNT])


@pytest.mark.parametrize(
    ("values", "selected_ids", "expected_option"),
    [
        (TRUTH + 1, TRAIN_IDS, "--train-ids-from-one,"),
        (TRUTH + 1, KITTI_IDS, "--train-ids-from-one,"),
        (TRUTH, TRAIN_IDS_FROM_ONE, "--train-ids,"),
        (RAW_IDS, TRAIN_IDS, "--semantickitti-ids,"),
    ],
)
def test_validate_numbering_names_correct_option_for_wrong_numbering(tmp_path, values, selected_ids, expected_option):
    with pytest.raises(SquallError, match=expected_option):
        validate_numbering([write_prediction(tmp_path, values)], [TRUTH], selected_ids, TARGET)


def test_npy_predictions_are_found_through_repeated_and_cyclic_symlinks(tmp_path):
    frames = open_dataset("semantickitti", write_kitti(tmp_path / "kitti"))["val"]
    for directory_name in ("real", "out"):
        (tmp_path / directory_name).mkdir()
    for name in ("08_000000", "08_000001", "09_000001"):
        np.save(tmp_path / f"real/{name}_pred.npy", TRUTH[:, None].astype(int))
    for link, target in (("out/first", "real"), ("out/second", "real"), ("real/cycle", "out")):
        (tmp_path / link).symlink_to(tmp_path / target)
    files = match_files(frames, list_directory_predictions(tmp_path / "out"), "out")
    assert [file.path.name for file in files] == ["08_000000_pred.npy", "08_000001_pred.npy"]
    np.testing.assert_array_equal(read_labels(files[0], get_label_map(TRAIN_IDS, TARGET), POINT_COUNT), TRUTH)
