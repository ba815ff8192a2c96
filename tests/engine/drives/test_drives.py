import shutil
import sqlite3
import tracemalloc

import numpy as np
import pytest

from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.drives.drive import DriveRef, open_drive
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import InputRequirements, read_array
from tests.support.drives import RECORDING_KINDS, START_TIME_NS, to_rows, write_recording, write_scan_directory
from tests.support.scans import make_synthetic_scan

SWEEPS = [to_rows(make_synthetic_scan(seed)) for seed in range(10)]


def open_path(path, topic=None):
    return open_drive(DriveRef.from_path(path, topic), ReadOptions())


def read_all_rows(drive):
    clouds = (sweep.read_points() for sweep in drive.sweeps)
    return [np.column_stack([points.xyz, points.intensity]) for points in clouds]


@pytest.mark.parametrize("kind", RECORDING_KINDS)
def test_open_drive_lists_sweeps_in_order_for_every_container(tmp_path, kind):
    drive = open_path(write_recording(tmp_path, kind, SWEEPS))
    assert (drive.topic, drive.topic_sweep_counts, drive.warnings) == ("/points", {"/points": 10}, ())
    assert np.array_equal(read_all_rows(drive), SWEEPS)
    assert [sweep.time for sweep in drive.sweeps] == pytest.approx(START_TIME_NS / 1e9 + np.arange(10) / 10, abs=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in RECORDING_KINDS if kind != "sqlite-zstd"])
def test_open_drive_returns_complete_sweeps_of_truncated_recording(tmp_path, kind):
    path = write_recording(tmp_path, kind, SWEEPS)
    (file,) = open_path(path).files
    data = file.read_bytes()
    (file.parent / "metadata.yaml").unlink(missing_ok=True)  # a recorder writes it last
    sweep_counts = []
    for size in np.linspace(0.65, 0.97, 12) * len(data):
        file.write_bytes(data[: int(size)])
        drive = open_path(path)
        sweep_counts.append(len(drive.sweeps))
        assert np.array_equal(read_all_rows(drive), SWEEPS[: len(drive.sweeps)])
        assert "was cut off" in drive.warnings[0]
    assert sweep_counts == sorted(sweep_counts)
    assert sweep_counts[0] >= 4 and sweep_counts[-1] >= 8


def test_open_drive_reads_last_chunk_of_unclosed_bag(tmp_path):
    data = write_recording(tmp_path, "ros1.bag", SWEEPS[:4]).read_bytes()
    size_offset = data.index(b"size=", data.rindex(b"compression=none")) + 9
    chunk_start = size_offset + 4
    chunk_end = chunk_start + int.from_bytes(data[size_offset:chunk_start], "little")
    path = tmp_path / "drive.bag.active"
    path.write_bytes(data[:size_offset] + bytes(4) + data[chunk_start:chunk_end])  # an open chunk has size 0
    assert np.array_equal(read_all_rows(open_path(path)), SWEEPS[:4])


def test_open_drive_reads_write_ahead_log_of_killed_recorder(tmp_path):
    (file,) = write_recording(tmp_path, "sqlite", SWEEPS[:2]).glob("*.db3")
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute(
        "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp + 1e9, data FROM messages"
    )
    killed = shutil.copytree(file.parent, tmp_path / "killed")
    recorder.close()
    assert np.array_equal(read_all_rows(open_path(killed)), SWEEPS[:2] * 2)


def test_read_points_fails_only_for_sweeps_in_corrupt_chunk(tmp_path):
    path = write_recording(tmp_path, "lz4.mcap", SWEEPS)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    errors = []
    for sweep in open_path(path).sweeps:
        try:
            sweep.read_points()
        except SquallError as error:
            errors.append(str(error))
    assert len(errors) == 2 and "lz4.mcap:000004 is cut short, damaged" in errors[0]


def test_read_sweep_decodes_organised_big_endian_cloud_with_row_padding(tmp_path):
    point_dtype = np.dtype([("x", ">f8"), ("y", ">f8"), ("z", ">f8"), ("intensity", ">u2")])
    rows = np.column_stack([SWEEPS[0][:, :3], np.rint(SWEEPS[0][:, 3] * 255)])
    rows[7] = np.nan, np.nan, np.nan, 0
    drive = open_path(write_recording(tmp_path, "mcap", [rows], point_dtype=point_dtype, height=10, row_padding=6))
    standalone = drive.read_sweep(drive.sweeps[0])
    assert np.array_equal(standalone.scan.xyz, np.delete(rows[:, :3], 7, 0)) and standalone.intensity_scale == 255


@pytest.fixture(scope="module")
def two_topic_bag(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("bag"), "ros1.bag", SWEEPS[:2], topics=("/roof", "/front"))


def test_open_drive_lists_topics_when_ambiguous(two_topic_bag):
    with pytest.raises(SquallError, match=r"--topic\): /front \(2 sweeps\), /roof \(2 sweeps\)"):
        open_path(two_topic_bag)


def test_open_drive_matches_topic_without_leading_slash(two_topic_bag):
    assert open_path(two_topic_bag, "roof").topic == "/roof"


def test_open_drive_rejects_topic_without_point_clouds(two_topic_bag):
    with pytest.raises(SquallError, match="no point cloud on the topic '/status'"):
        open_path(two_topic_bag, "/status")


def test_open_drive_lists_message_types_when_there_is_no_point_cloud(tmp_path):
    with pytest.raises(SquallError, match=r"Its topics: /status \(std_msgs/String\)"):
        open_path(write_recording(tmp_path, "mcap", SWEEPS[:2], topics=()))


@pytest.mark.parametrize("name", ["text.mcap", "text.bag", "text.db3"])
def test_open_drive_rejects_text_with_recording_suffix(tmp_path, name):
    (tmp_path / name).write_text("These are notes, and no recording at all." * 20)
    with pytest.raises(SquallError, match=f"{name} is cut short, damaged or not a"):
        open_path(tmp_path / name)


@pytest.fixture
def split_recording(tmp_path):
    """A directory with two consecutive parts, and an empty third part."""
    for name, start_ns in (("a_0.bag", START_TIME_NS), ("b_1.bag", START_TIME_NS + 2 * 10**8)):
        write_recording(tmp_path, "ros1.bag", SWEEPS[:2], start_ns=start_ns).rename(tmp_path / name)
    (tmp_path / "c_2.bag.active").touch()
    return tmp_path


def test_open_drive_joins_consecutive_parts(split_recording):
    drive = open_path(split_recording)
    assert np.array_equal(read_all_rows(drive), SWEEPS[:2] * 2)
    assert "cut off" in drive.warnings[0]


def test_open_drive_rejects_parts_separated_by_long_pause(split_recording):
    late_part = write_recording(split_recording, "ros1.bag", SWEEPS[:2], start_ns=START_TIME_NS + 10**12)
    late_part.rename(split_recording / "b_2.bag")
    with pytest.raises(SquallError, match=r"several recordings: b_2\.bag starts 999\.7 s after b_1\.bag ends"):
        open_path(split_recording)


@pytest.mark.parametrize("stems", [["scan_9", "scan_10"], ["99.9", "100.05", "100.1", "100.15"]])
def test_open_drive_sorts_scan_files_by_number_or_timestamp(tmp_path, stems):
    (tmp_path / "velodyne").mkdir()
    for stem in stems:
        (tmp_path / "velodyne" / f"{stem}.bin").touch()
    assert [sweep.stem for sweep in open_path(tmp_path).sweeps] == stems


def test_drive_bounds_peak_memory_for_long_recording(tmp_path):
    path = write_recording(tmp_path, "ros1.bag", SWEEPS * 40)
    open_path(path).sweeps[0].read_points()  # loads the message types
    tracemalloc.start()
    assert sum(len(sweep.read_points().xyz) for sweep in open_path(path).sweeps) == 400 * 3000
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 15


@pytest.fixture(scope="module")
def sweeps_at_varying_heights():
    """Five sweeps 0.2 to 0.33 m above the default sensor height, and one 1.2 m above it."""
    rows = to_rows(open_dataset("streets", "")["val"][1].read())[::3]
    height_correction = 1.73 - read_array(rows, ReadOptions()).sensor_height
    return [rows - np.float32([0, 0, height_correction + offset, 0]) for offset in (0.2, 0.31, 0.22, 0.33, 0.3, 1.2)]


def compute_z_shifts(scans):
    return [round(scan.compute_alignment(InputRequirements(1.73, False, 0.1)).shift[2], 1) for scan in scans]


def test_z_shift_varies_between_sweeps_without_calibration(sweeps_at_varying_heights):
    scans = (read_array(rows, ReadOptions()) for rows in sweeps_at_varying_heights)
    assert compute_z_shifts(scans) == [0, 0.3, 0, 0.3, 0.3, 1.2]


def test_calibration_skips_outlier_in_scan_directory(tmp_path, sweeps_at_varying_heights):
    drive = open_path(write_scan_directory(tmp_path / "scans", sweeps_at_varying_heights))
    assert compute_z_shifts(map(drive.read_sweep, drive.sweeps)) == [0.3] * 5 + [1.2]


def test_calibration_applies_to_every_sweep_of_recording(tmp_path, sweeps_at_varying_heights):
    drive = open_path(write_recording(tmp_path, "mcap", sweeps_at_varying_heights))
    assert compute_z_shifts(map(drive.read_sweep, drive.sweeps)) == [0.3] * 6


def test_read_sweep_matches_expected_counts_for_real_ouster_recording(real_data_directory):
    drive = open_path(real_data_directory / "drives/ouster_ros1.mcap")
    scans = [drive.read_sweep(sweep) for sweep in drive.sweeps]
    assert not drive.warnings
    assert [len(standalone.valid_mask) for standalone in scans] == [64 * 2048] * 2
    assert [len(standalone.scan) for standalone in scans] == pytest.approx([45_700] * 2, abs=200)


def test_open_drive_lists_sweeps_of_real_kitti_drive(real_data_directory):
    assert len(open_path(real_data_directory / "drives/kitti_08").sweeps) == 4


@pytest.mark.parametrize("name", ["packets_ros1.bag", "packets_ros2"])
def test_open_drive_rejects_real_recording_of_raw_packets(real_data_directory, name):
    with pytest.raises(SquallError, match="raw packets"):
        open_path(real_data_directory / "drives" / name)
