from dataclasses import fields

import numpy as np
import pytest

from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.datasets.streets import StreetFrame, cache


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(cache, "MIN_FREE_BYTES", 0)
    return tmp_path / "scans"


def get_frame(dataset="streets-32", index=0):
    return open_dataset(dataset, "")["val"][index]


def assert_scans_equal(actual, expected):
    for field in fields(expected):
        actual_value = getattr(actual, field.name)
        expected_value = getattr(expected, field.name)
        np.testing.assert_equal(actual_value, expected_value)
        assert getattr(actual_value, "dtype", None) == getattr(expected_value, "dtype", None)


@pytest.mark.parametrize("dataset", ["streets", "streets-32", "streets-mixed"])
def test_cache_returns_identical_scan_without_simulating_on_second_read(dataset, monkeypatch):
    expected = get_frame(dataset).read()
    monkeypatch.setattr(StreetFrame, "simulate", lambda _: pytest.fail("simulated again"))
    assert_scans_equal(get_frame(dataset).read(), expected)


def test_cache_returns_requested_scan_when_entries_collide(cache_directory, monkeypatch):
    monkeypatch.setenv("SQUALL_CACHED_SCANS", "1")
    for frame in (get_frame(), get_frame(index=1), get_frame("streets", 1), get_frame()):
        assert_scans_equal(frame.read(), frame.simulate())
    assert [path.name for path in cache_directory.iterdir()] == ["0.npz"]


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:9000], lambda data: data[:9000] + b"1234" + data[9004:]]
)
def test_cache_simulates_again_when_entry_is_corrupt(cache_directory, corrupt):
    expected = get_frame().read()
    path = cache_directory / "0.npz"
    path.write_bytes(corrupt(path.read_bytes()))
    assert_scans_equal(get_frame().read(), expected)


def test_cache_writes_nothing_when_disk_is_nearly_full(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MIN_FREE_BYTES", 2**60)
    assert len(get_frame().read()) > 10_000
    assert not list(cache_directory.iterdir())


def test_cache_rejects_invalid_capacity(monkeypatch):
    monkeypatch.setenv("SQUALL_CACHED_SCANS", "9GB")
    with pytest.raises(SquallError, match=r"SQUALL_CACHED_SCANS.*'9GB'"):
        get_frame().read()
