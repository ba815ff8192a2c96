import os
from dataclasses import replace

import numpy as np
import pytest

import squall as api
from db import file_digests
from db.repositories.split_identities import identify_frames
from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.datasets import file_frame, open_dataset
from engine.datasets.identity import compute_split_identity
from engine.datasets.leaks import SeenScans, validate_no_leak
from engine.datasets.tail_signatures import compute_tail_signature, match_tail_signatures
from engine.scans.scan import Scan
from squall.datasets.registration import add_dataset
from tests.support.runs import TINY_OVERRIDES
from tests.support.scans import make_synthetic_scan, write_frame, write_kitti

SAMPLED_ID = 5500202302989291540  # of make_synthetic_scan() in checkpoint format 1
RELEASED_FINGERPRINT = "2d52e735b31c2df0"  # this and the hashes: of make_synthetic_scan() in checkpoint format 2
RELEASED_POINT_HASHES = [1376734842533359, 6759866480645999, 37924781467635174]


def write_and_identify(directory, scans):
    for index, scan in enumerate(scans):
        write_frame(directory / "08", f"{index:06d}", scan)
    return compute_split_identity(open_dataset("wads", directory)["all"])


def validate_target(seen_scans, target):
    validate_no_leak(seen_scans, "target", target.minhash_signatures, target.sampled_ids, target.tail_signatures)


def round_to_centimetres(scan):
    return replace(scan, xyz=scan.xyz.round(2))


@pytest.fixture(params=["streets", "semantickitti", "wads"])
def scans(request):
    path = "" if request.param == "streets" else request.getfixturevalue("real_data_directory") / request.param
    *_, frames = open_dataset(request.param, path).values()
    return [frame.read() for frame in frames[:3]]


COPY_TRANSFORMS = {
    "one point dropped": lambda scan: scan.take(np.arange(1, len(scan))),
    "unlabelled points removed": lambda scan: scan.take(scan.labels != IGNORE),
    "intensity through uint8": lambda scan: replace(scan, intensity=np.uint8(scan.intensity * 255) / np.float32(255)),
    "shuffled, one third dropped": lambda scan: scan.take(
        np.random.default_rng(0).permutation(len(scan))[: len(scan) * 2 // 3]
    ),
    "rounded to 1 cm": round_to_centimetres,
    "raised by 1.73 m": lambda scan: scan.translate((0, 0, 1.73)),
    "translated, rounded and reversed": lambda scan: round_to_centimetres(
        scan.translate((812.3456, -3.217, 1.733)).take(np.arange(len(scan))[::-1])
    ),
}


@pytest.mark.parametrize("transform_name", COPY_TRANSFORMS)
def test_leak_check_detects_transformed_copies_of_training_scans(scans, transform_name, tmp_path):
    seen_scans = write_and_identify(tmp_path / "source", scans[:2]).seen_scans
    with pytest.raises(SquallError, match="2 of the 3 scans"):
        validate_target(
            seen_scans, write_and_identify(tmp_path / "target", map(COPY_TRANSFORMS[transform_name], scans))
        )


def test_leak_check_ignores_shared_padding_and_ego_vehicle_points(tmp_path):
    trailer = make_synthetic_scan(99, 30_000).translate((-12, 0, 0))

    def build_padded_scan(seed):
        scan = make_synthetic_scan(seed).join(trailer.take(np.arange(10_000, 10_500)))
        return scan.join(Scan(np.zeros((9000, 3), "f4"), np.zeros(9000, "f4"), np.zeros(9000, "u1")))

    source = write_and_identify(tmp_path / "source", map(build_padded_scan, range(8)))
    target = write_and_identify(tmp_path / "target", map(build_padded_scan, range(8, 16)))
    validate_target(source.seen_scans, target)
    with pytest.raises(SquallError, match="8 of the 8"):
        validate_target(source.seen_scans, source)


def test_leak_check_accepts_repeated_sweeps_of_a_stationary_sensor(scans, tmp_path):
    rng = np.random.default_rng(0)
    scan = scans[0].take(np.arange(0, len(scans[0]), 4))
    range_noise = rng.normal(0, 0.01, (16, len(scan))) / scan.compute_ranges()
    sweeps = [replace(scan, xyz=np.float32(scan.xyz * (1 + noise[:, None]))) for noise in range_noise]
    source = write_and_identify(tmp_path / "source", sweeps[:8])
    validate_target(source.seen_scans, write_and_identify(tmp_path / "target", sweeps[8:]))


def test_leak_check_accepts_consecutive_kitti_frames(real_data_directory):
    paths = sorted((real_data_directory / "drives/kitti_08").rglob("*.bin"))
    signatures = np.stack([compute_tail_signature(np.fromfile(path, "<f4").reshape(-1, 4)) for path in paths])
    matches = [match_tail_signatures(signatures, signature[None]) for signature in signatures]
    np.testing.assert_array_equal(matches, np.eye(4, dtype=bool))


def test_leak_check_finds_a_copy_with_a_released_checkpoints_hashes(tmp_path):
    identity = write_and_identify(tmp_path, [make_synthetic_scan()])
    assert identity.fingerprint == RELEASED_FINGERPRINT
    with pytest.raises(SquallError, match="1 of the 1"):
        validate_target(SeenScans(np.uint64(RELEASED_POINT_HASHES)), identity)


def test_evaluation_rejects_a_translated_copy_of_the_training_scans(home, synthetic_kitti, tmp_path):
    for seed in range(2):
        write_frame(
            tmp_path / "copy/08", f"{seed:06d}", round_to_centimetres(make_synthetic_scan(seed).translate((0, 0, 1.73)))
        )
    add_dataset(home, "copy", tmp_path / "copy", "semantickitti")
    api.train("source-only", "toy", "toy", name="trained", **TINY_OVERRIDES | {"steps": 1})
    with pytest.raises(SquallError, match="2 of the 2 scans in copy:val"):
        api.evaluate("trained", "copy")


def test_leak_check_finds_a_copy_by_sampled_id_of_checkpoint_format_1(tmp_path):
    identity = write_and_identify(tmp_path, [make_synthetic_scan()])
    assert identity.sampled_ids.tolist() == [SAMPLED_ID]
    with pytest.raises(SquallError, match="1 of the 1"):
        validate_target(SeenScans(np.uint64([SAMPLED_ID])), identity)


def test_cached_fingerprint_detects_one_changed_byte_and_skips_unchanged_files(home, tmp_path, monkeypatch):
    monkeypatch.setattr(file_digests, "MIN_FILE_AGE_SECONDS", -1)
    frames = open_dataset("semantickitti", write_kitti(tmp_path))["val"]
    fingerprints = [identify_frames(home, frames).fingerprint]
    for path in (frames[1].label_path, frames[0].scan_path):
        original_stat = path.stat()
        path.write_bytes(b"\x0b" + path.read_bytes()[1:])
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
        fingerprints.append(identify_frames(home, frames).fingerprint)
    for name in ("compute_file_digest", "hash_scan_file"):
        monkeypatch.setattr(file_frame, name, lambda *_: pytest.fail("An unchanged file was hashed again."))
    assert len(set(fingerprints)) == 3
    assert identify_frames(home, frames).fingerprint == fingerprints[-1]


def test_fingerprint_is_independent_of_dataset_path(tmp_path):
    first = write_and_identify(tmp_path / "a", [make_synthetic_scan()])
    second = write_and_identify(tmp_path / "b", [make_synthetic_scan()])
    assert first.fingerprint == second.fingerprint


def test_changed_labels_change_fingerprint_but_not_minhash_signatures(tmp_path):
    original = write_and_identify(tmp_path, [make_synthetic_scan()])
    write_frame(tmp_path / "08", "000000", make_synthetic_scan(), np.array([40]))
    relabelled = compute_split_identity(open_dataset("wads", tmp_path)["all"])
    assert relabelled.fingerprint != original.fingerprint
    np.testing.assert_array_equal(relabelled.minhash_signatures, original.minhash_signatures)
