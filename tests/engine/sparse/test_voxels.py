"""Voxelisation, and the grouping of keys."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.common.errors import SquallError
from engine.sparse.keys import unpack
from engine.sparse.voxels import group_keys, voxelise


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200))
def test_group_keys_matches_numpy_unique(keys):
    expected_arrays = np.unique(keys, return_index=True, return_inverse=True)
    for actual, expected in zip(group_keys(np.array(keys)), expected_arrays, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_voxelise_rounds_half_to_even_and_keeps_first_point():
    xyz = np.array([[2.5, 0, 0], [-1.5, 0, 0], [1.6, 0, 0], [0.5, 0, 0]], np.float32)
    keys, first_rows, inverse = voxelise(xyz, 1.0)
    assert unpack(keys)[1].tolist() == [0, 2, 4]
    assert first_rows.tolist() == [1, 3, 0]
    assert inverse.tolist() == [2, 0, 2, 1]


def test_voxelise_raises_when_scan_exceeds_key_range():
    with pytest.raises(SquallError, match="spans 100,000 m"):
        voxelise(np.array([[0, 0, 0], [1e5, 0, 0]], np.float32), 0.05)
