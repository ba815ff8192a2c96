"""Scans of people on a road, and models whose weather limits can be calculated by hand."""

import numpy as np

from engine.classes import SEMANTIC_KITTI
from engine.scans.scan import Scan
from tests.support.scans import write_frame

ROAD = SEMANTIC_KITTI.indices["road"]
PERSON = SEMANTIC_KITTI.indices["person"]
INTENSITY = 0.5
PEOPLE_BY_DISTANCE = {12: (4, 250), 35: (4, 5)}  # metres: (people in each scan, points of each person)

# Fog of visibility V attenuates a return from r metres by exp(-6 r / V), and removes it below r^2 / 7500.
# So the sensor loses the far people at 116 m and the near ones at 18 m, and "dim" misses them at 303 m and 104 m.
# Each expression labels the points above the ground: 5 is person, 14 is vegetation.
_LABEL_EXPRESSIONS = {
    "right": "5",
    "near-sighted": "np.where(np.hypot(points[:, 0], points[:, 1]) > 20, 14, 5)",
    "dim": f"np.where(points[:, 3] < {INTENSITY / 2}, 14, 5)",
}
_MODEL_TEMPLATE = "import numpy as np\n\ndef segment(points):\n    return np.where(points[:, 2] < -1.6, 8, {})\n"


def load_model_function(name):
    """Return the `segment` function of the model "right", "near-sighted" or "dim"."""
    namespace = {}
    exec(_MODEL_TEMPLATE.format(_LABEL_EXPRESSIONS[name]), namespace)
    return namespace["segment"]


def write_model_file(directory, name):
    """Write the model "right", "near-sighted" or "dim" to `directory`, and return its path."""
    path = directory / f"{name}.py"
    path.write_text(_MODEL_TEMPLATE.format(_LABEL_EXPRESSIONS[name]))
    return path


def make_crowd_scan(seed, people_by_distance=PEOPLE_BY_DISTANCE):
    """Return a scan and each point's instance id, which is 0 for the road."""
    rng = np.random.default_rng(seed)
    instances = [rng.uniform([-8, -8, -1.72], [8, 8, -1.68], (1000, 3))]
    for distance, (person_count, point_count) in people_by_distance.items():
        for angle in rng.uniform(0, 1) + np.arange(person_count):
            centre = [distance * np.cos(angle), distance * np.sin(angle), -0.5]
            instances.append(centre + rng.uniform([-0.15, -0.15, -0.5], [0.15, 0.15, 0.5], (point_count, 3)))
    instance_ids = np.repeat(np.arange(len(instances)), list(map(len, instances)))
    labels = np.where(instance_ids > 0, PERSON, ROAD).astype(np.uint8)
    scan = Scan(np.concatenate(instances).astype("f4"), np.full(len(labels), INTENSITY, "f4"), labels)
    return scan, instance_ids


def write_crowds(root, scan_count=10, frame_stride=20, has_instance_ids=True):
    """Write crowd scans as SemanticKITTI's `val` split, numbered `frame_stride` apart, and return `root`."""
    for index in range(scan_count):
        scan, instance_ids = make_crowd_scan(index)
        raw_ids = SEMANTIC_KITTI.export_ids[scan.labels] + (instance_ids << 16) * has_instance_ids
        write_frame(root / "sequences/08", f"{index * frame_stride:06d}", scan, raw_ids)
    return root
