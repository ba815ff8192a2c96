import os
import sys
from contextlib import closing

import numpy as np
import pytest

from engine.classes import IGNORE, SEMANTIC_KITTI, ClassSet
from engine.common.errors import ModelError
from engine.models.function import FunctionSegmenter
from engine.models.model import ModelFile
from engine.models.model_output import parse_model_output
from engine.models.process import ProcessSegmenter
from engine.models.reference_output import describe_output_change, record_reference_output
from engine.models.segmenter import Prediction, Segmenter, segment_scans
from tests.support.model_files import write_model
from tests.support.scans import make_synthetic_scan

SCAN = make_synthetic_scan()
PYTHONS = [sys.executable, os.environ.get("SQUALL_TEST_OLD_PYTHON")]


def open_model(path, **options):
    return closing(ProcessSegmenter(ModelFile(path=str(path), **options), SEMANTIC_KITTI))


@pytest.mark.parametrize("python", [python for python in PYTHONS if python])
def test_model_process_persists_and_isolates_modules_and_output(tmp_path, python, capfd):
    (tmp_path / "engine.py").write_text("calls = []")
    (tmp_path / "db").mkdir()  # with no __init__.py, so that an installed package of that name would win
    (tmp_path / "db/weights.py").write_text("open('engine.py')")
    before = "import engine, db.weights, importlib.util, os\nassert not [v for v in os.environ if 'SQUALL' in v]\n"
    before += "try: import workers\nexcept ImportError: print('{' * 100_000)\nelse: raise SystemExit\n"
    counting_line = "engine.calls.append(print('x') or os.write(1, b'y')); labels[0] = len(engine.calls)"
    with open_model(write_model(tmp_path, counting_line, preamble=before), python=python) as model:
        label_arrays = [model(SCAN).labels for _ in range(3)]
    assert [labels[0] for labels in label_arrays] == [1, 2, 3]
    assert (label_arrays[0][1:] == SCAN.labels[1:]).mean() > 0.98
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("1 / 0", r'raised ZeroDivisionError.*by_position.py", line 6, in segment\n +if len.*1 / 0'),
        ("__import__('sys').exit('no weights')", "raised SystemExit: no weights.*line 6"),
        ("__import__('ctypes').string_at(0)", r'died \(SIGSEGV\).*by_position.py", line 6'),
        ("__import__('os')._exit(3)", r"died \(exit code 3\)"),
        ("__import__('time').sleep(99)", r'no answer in 1.5 s.*--timeout.*by_position.py", line 6'),
        ("labels = labels[1:]", r"shape \(1499,\) for 1,500 points"),
        ("labels = labels + 11", "unknown class 19, 23"),
        ("labels = labels - 0.5", "unknown class -0.5"),
        ("labels = labels + 256", "unknown class 256"),
        ("labels = np.zeros((1500, 20))", r"\(1500, 19\) scores.*classes file"),
        ("labels = np.full((1500, 19), np.nan)", "not numbers"),
        ("labels = None", "not NoneType"),
        ("labels = labels, labels", "not tuple"),
    ],
)
def test_model_error_names_scan_and_shows_user_traceback(tmp_path, fault, expected):
    scans = {"first": SCAN, "second": make_synthetic_scan(point_count=1500), "third": SCAN}
    with open_model(write_model(tmp_path, f"if len(points) == 1500: {fault}"), timeout=1.5) as model:
        with pytest.raises(ModelError, match=f"(?s)^On second: .*{expected}") as raised:
            list(segment_scans(model, scans, lambda name: (name, scans[name])))
        assert "model_server.py" not in str(raised.value)


def test_parse_model_output_agrees_for_logits_and_probabilities():
    logits = np.random.default_rng(0).normal(0, 3, (500, 19))
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    for scores in (logits, np.asfortranarray(logits), np.log(probabilities), probabilities, probabilities.astype("f2")):
        labels, confidence, entropy, _ = parse_model_output(scores, 500, SEMANTIC_KITTI, with_entropy=True)
        assert (labels == logits.argmax(1)).mean() > 0.99
        np.testing.assert_allclose(confidence, probabilities.max(1), atol=1e-3)
        np.testing.assert_allclose(entropy, -(probabilities * np.log(probabilities)).sum(1) / np.log(19), atol=1e-3)


def test_segment_scans_hides_labels_and_maps_classes_by_name():
    class LabelCheckingSegmenter(Segmenter):
        classes = ClassSet(classes={"road": {}, "lava": {}})
        runs_on = "a test"

        def __call__(self, scan):
            assert (scan.labels == IGNORE).all()
            return Prediction(np.uint8(scan.xyz[:, 2] > -1.6))

    ((_, scan, prediction),) = segment_scans(LabelCheckingSegmenter(), [SCAN], lambda scan: ("a", scan))
    assert scan is SCAN and set(prediction.labels) == {SEMANTIC_KITTI.indices["road"], IGNORE}


def test_output_change_detects_rare_class_but_tolerates_rounding_and_noise():
    rng = np.random.default_rng(0)

    def build_model(person_count=60, flipped_count=0, noise_fraction=0.0):
        def segment(points):
            labels = np.where(rng.random(len(points)) < noise_fraction, 9, 8)
            labels[:person_count] = 5
            labels[-1 - flipped_count :] = 12
            return labels

        return FunctionSegmenter(segment, SEMANTIC_KITTI)

    for original, current, is_same in [
        (build_model(), build_model(flipped_count=5), True),
        (build_model(), build_model(person_count=0), False),
        (build_model(noise_fraction=0.01), build_model(noise_fraction=0.01), True),
        (build_model(noise_fraction=0.2), build_model(), False),
        (build_model(noise_fraction=0.2), build_model(noise_fraction=0.2), True),
        (build_model(noise_fraction=0.01), build_model(noise_fraction=0.01, flipped_count=20_000), False),
    ]:
        assert (describe_output_change(current, record_reference_output(original), SEMANTIC_KITTI) is None) == is_same
