"""Small synthetic scans, and directories of them in points_per_box dataset's layout."""

import numpy as np

from engine.classes import SEMANTIC_KITTI
from engine.scans.scan import Scan


def make_synthetic_scan(seed=0, point_count=3000):
    """Return a scan of a road, a wall and a car, which a few training steps learn to separate."""
    rng = np.random.default_rng(seed)
    boxes = {
        "road": ([-8, -6, -1.72], [8, 6, -1.68]),
        "building": ([-8, 6, -1.7], [8, 6.1, 2]),
        "car": ([3, -3, -1.2], [6, -1.5, -0.3]),
    }
    points_per_box = point_count // len(boxes)
    xyz = np.concatenate([rng.uniform(low, high, (points_per_box, 3)) for low, high in boxes.values()])
    labels = np.repeat([SEMANTIC_KITTI.indices[name] for name in boxes], points_per_box).astype(np.uint8)
    return Scan(xyz.astype(np.float32), rng.random(len(xyz), np.float32), labels)


def encode_scan(scan, columns=4, intensity_scale=1):
    """Return the scan as float32 rows of x, y, z, intensity and ring, cut to the first `columns`."""
    rows = np.column_stack([scan.xyz, scan.intensity * intensity_scale, np.arange(len(scan)) % 64])
    return rows[:, :columns].astype("<f4").tobytes()


def write_frame(sequence, name, scan, raw_ids=None, **layout):
    """Write a scan and its labels into the directory `sequence`. `layout` is passed to `encode_scan`."""
    for subdirectory in ("velodyne", "labels"):
        (sequence / subdirectory).mkdir(parents=True, exist_ok=True)
    (sequence / "velodyne" / f"{name}.bin").write_bytes(encode_scan(scan, **layout))
    raw_ids = SEMANTIC_KITTI.export_ids[scan.labels] if raw_ids is None else np.resize(raw_ids, len(scan))
    raw_ids.astype("<u4").tofile(sequence / "labels" / f"{name}.label")


def write_kitti(root):
    """Write four training and two validation scans in SemanticKITTI's layout, and return `root`."""
    for seed, (sequence, name) in enumerate([("00", 0), ("00", 1), ("01", 0), ("01", 1), ("08", 0), ("08", 1)]):
        write_frame(root / "sequences" / sequence, f"{name:06d}", make_synthetic_scan(seed))
    return root


def write_stf(root, weathers=("snow", "rain", "snow")):
    """Write one validation scan per entry of `weathers` in SemanticSTF's layout, and return `root`."""
    for index in range(len(weathers)):
        scan = make_synthetic_scan(100 + index)
        write_frame(root / "val", f"2018_{index}", scan, scan.labels + 1, columns=5, intensity_scale=255)
    (root / "val" / "val.txt").write_text("".join(f"2018_{i},{weather}\r\n" for i, weather in enumerate(weathers)))
    return root
