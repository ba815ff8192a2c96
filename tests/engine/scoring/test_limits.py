import numpy as np
import pytest

from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.models.segmenter import Prediction, Segmenter
from engine.scoring.limits import CrossingOutcome, LimitQuery, find_limit
from engine.scoring.object_counting import count_objects, sample_frames_evenly
from engine.scoring.objects import ObjectCounts
from engine.scoring.ranges import DistanceRange
from tests.support.people import load_model_function, make_crowd_scan, write_crowds
from tests.support.scans import write_frame

FOG_VISIBILITIES = np.array([1000, 400, 200, 140, 100, 70, 50, 30, 15.0])


class RuleSegmenter(Segmenter):
    classes = SEMANTIC_KITTI
    runs_on = "the test process"

    def __init__(self, rule_name):
        self.segment = load_model_function(rule_name)

    def __call__(self, scan):
        return Prediction(self.segment(np.column_stack([scan.xyz, scan.intensity])).astype(np.uint8))


def count_dataset_objects(root, rule_name="dim", effect="fog"):
    return count_objects(RuleSegmenter(rule_name), open_dataset("semantickitti", root)["val"], (effect,))[effect]


def build_synthetic_counts(min_visibilities, scan_indices, block_indices):
    """Return the counts of people who are each detected down to their own minimum visibility."""
    object_count = len(min_visibilities)
    is_detected = np.append(np.inf, FOG_VISIBILITIES) >= min_visibilities[:, None]
    return ObjectCounts(
        strengths=FOG_VISIBILITIES,
        block_keys=np.array([f"{index:04d}" for index in block_indices]),
        scan_index=scan_indices,
        group_index=np.zeros(object_count, int),
        distance=np.full(object_count, 10.0),
        is_clustered=np.zeros(object_count, bool),
        remaining_points=np.full(is_detected.shape, 10),
        true_positives=10 * is_detected,
    )


@pytest.fixture(scope="module", params=[True, False], ids=["instance ids", "clustered"])
def has_instance_ids(request):
    return request.param


@pytest.fixture(scope="module")
def crowd_counts(has_instance_ids, tmp_path_factory):
    root = write_crowds(tmp_path_factory.mktemp("crowds"), has_instance_ids=has_instance_ids)
    return ObjectCounts.from_bytes(count_dataset_objects(root).to_bytes())


def test_find_limit_counts_objects_in_distance_range(crowd_counts, has_instance_ids):
    limit = find_limit(crowd_counts, LimitQuery("fog", distance_range=DistanceRange(20, 40)))
    assert (limit.labelled_count, limit.detected_count, limit.distinct_count) == (40, 40, 40)
    assert limit.clustered_count == (0 if has_instance_ids else 40)


@pytest.mark.parametrize(
    ("distance_range", "curve_name", "mildest", "severest"),
    [
        (DistanceRange(20, 40), "model_curve", 400, 200),
        (DistanceRange(20, 40), "sensor_curve", 140, 100),
        (DistanceRange(0, 20), "sensor_curve", 30, 15),
    ],
)
def test_find_limit_matches_hand_calculation(crowd_counts, distance_range, curve_name, mildest, severest):
    curve = getattr(find_limit(crowd_counts, LimitQuery("fog", distance_range=distance_range)), curve_name)
    assert (curve.mildest_limit.strength, curve.severest_limit.strength) == (mildest, severest)
    assert curve.limit.strength == pytest.approx(mildest**0.9 * severest**0.1)


def test_find_limit_applies_keep_fraction_to_objects_at_all_distances(crowd_counts):
    curve = find_limit(crowd_counts, LimitQuery("fog", keep_fraction=0.4)).model_curve
    assert curve.retained_fraction.tolist() == [1, 1, 0.5, 0.5, 0, 0, 0, 0, 0]
    assert curve.severest_limit.strength == 100


def test_find_limit_excludes_objects_undetected_in_clear_air(tmp_path):
    counts = count_dataset_objects(write_crowds(tmp_path), "near-sighted")
    overall = find_limit(counts, LimitQuery("fog"))
    far = find_limit(counts, LimitQuery("fog", distance_range=DistanceRange(20)))
    assert (overall.labelled_count, overall.detected_count) == (80, 40)
    assert overall.model_curve.limit == overall.sensor_curve.limit
    assert (far.labelled_count, far.detected_count) == (40, 0)
    assert far.model_curve.limit == (CrossingOutcome.TOO_FEW, None)


def test_count_objects_excludes_points_that_become_false_returns(tmp_path):
    counts = count_dataset_objects(write_crowds(tmp_path, 2), "right", "snow")
    np.testing.assert_array_equal(counts.true_positives, counts.remaining_points)
    assert (np.diff(counts.remaining_points) <= 0).all()
    assert (counts.remaining_points[:, -1] < counts.remaining_points[:, 0]).all()


def test_count_objects_ignores_clusters_that_touch_a_labelled_instance(tmp_path):
    scan, instance_ids = make_crowd_scan(0, {12: (3, 40), 30: (1, 4)})
    is_even_point = np.arange(len(instance_ids)) % 2 == 0
    instance_ids[(instance_ids == 1) | ((instance_ids == 2) & is_even_point)] = 0
    raw_labels = SEMANTIC_KITTI.export_ids[scan.labels] + (instance_ids << 16)
    write_frame(tmp_path / "sequences/08", "000000", scan, raw_labels)
    counts = count_dataset_objects(tmp_path)
    assert counts.remaining_points[:, 0].tolist() == [20, 40, 40]
    assert counts.is_clustered.tolist() == [False, False, True]


def test_find_limit_counts_objects_once_in_neighbouring_scans(tmp_path):
    limit = find_limit(count_dataset_objects(write_crowds(tmp_path, frame_stride=1)), LimitQuery("fog"))
    assert (limit.detected_count, limit.distinct_count) == (80, 8)
    assert limit.has_too_few_objects
    assert limit.sensor_curve.limit.strength is None


@pytest.mark.parametrize(("keep_fraction", "expected_count"), [(0.5, 20), (0.9, 20), (0.99, 200)])
def test_min_object_count_grows_with_keep_fraction(keep_fraction, expected_count):
    assert LimitQuery("fog", keep_fraction=keep_fraction).min_object_count == expected_count


@pytest.mark.parametrize(
    ("min_visibility", "expected_outcome"), [(1, CrossingOutcome.NEVER_BELOW), (5000, CrossingOutcome.ALREADY_BELOW)]
)
def test_find_limit_gives_no_strength_outside_evaluated_strengths(min_visibility, expected_outcome):
    counts = build_synthetic_counts(np.full(50, min_visibility), np.arange(50), range(50))
    curve = find_limit(counts, LimitQuery("fog")).model_curve
    assert curve.limit == curve.mildest_limit == curve.severest_limit == (expected_outcome, None)


@pytest.mark.parametrize("block_count", [12, 100])
def test_limit_interval_covers_truth_when_objects_repeat_and_blocks_differ(block_count):
    """Each block has its own difficulty, and shows the same 8 people in 5 scans."""
    rng = np.random.default_rng(0)
    true_limit = 70 * np.exp(1.2816 * 0.5)
    true_fraction_at_100_m = 0.7622
    scan_indices = np.arange(5 * block_count)
    is_covered = []
    for _ in range(200):
        log_difficulty = rng.normal(0, 0.4, (block_count, 1, 1)) + rng.normal(0, 0.3, (block_count, 1, 8))
        min_visibilities = (70 * np.exp(log_difficulty)).repeat(5, 1).ravel()
        counts = build_synthetic_counts(min_visibilities, scan_indices.repeat(8), scan_indices // 5)
        curve = find_limit(counts, LimitQuery("fog")).model_curve
        covers_limit = (curve.severest_limit.strength or 0) <= true_limit <= (curve.mildest_limit.strength or np.inf)
        is_covered.append([covers_limit, curve.lower_bound[4] <= true_fraction_at_100_m <= curve.upper_bound[4]])
    assert (np.mean(is_covered, 0) >= 0.92).all()


def test_sample_frames_evenly_includes_first_and_last_frame():
    assert sample_frames_evenly(list(range(101)), 3) == [0, 50, 100]
    assert sample_frames_evenly([7, 8], 400) == [7, 8]


@pytest.mark.parametrize("text", ["20", "40:20", "-5:10", "a:b", "1:2:3", "nan:5", "5:5", ""])
def test_distance_range_rejects_invalid_text(text):
    with pytest.raises(SquallError, match="NEAR:FAR"):
        DistanceRange.parse(text)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"effect": "fog:50"}, "not 'fog:50'"),
        ({"group": "person"}, "no group 'person'"),
        ({"keep_fraction": 90}, "--keep .* not 90"),
        ({"keep_fraction": float("nan")}, "--keep .* not nan"),
    ],
)
def test_limit_query_rejects_invalid_field(overrides, expected_message):
    with pytest.raises(SquallError, match=expected_message):
        LimitQuery(**{"effect": "fog"} | overrides)
