from itertools import product

import numpy as np
import torch

from engine.networks.cells import Cells
from engine.networks.spvcnn import SPVCNN
from engine.sparse.keys import SCAN_SHIFT, pack, unpack


def test_spvcnn_parameter_count_adds_three_point_layers():
    assert sum(weight.numel() for weight in SPVCNN(0.5, 4).parameters()) == 5_449_027


def test_cells_average_and_interpolate_match_reference_loop():
    rng = np.random.default_rng(0)
    keys = torch.from_numpy(rng.integers(2, size=80) << SCAN_SHIFT | pack(*rng.integers(14, size=(3, 80)))).unique()
    cells = Cells(keys, 2)
    voxels = torch.stack(unpack(keys), 1).numpy()
    rows = {tuple(cell): row for row, cell in enumerate(torch.stack(unpack(cells.keys), 1).tolist())}
    fine = torch.randn(len(keys), 3)
    coarse = torch.randn(len(rows), 3)
    parent_cells = voxels // [1, 4, 4, 4]
    for row, (voxel, parent_cell) in enumerate(zip(voxels, parent_cells, strict=True)):
        torch.testing.assert_close(
            cells.average(fine)[rows[tuple(parent_cell)]], fine[(parent_cells == parent_cell).all(1)].mean(0)
        )
        all_corners = [tuple(parent_cell + offset) for offset in product([0], *[(0, 1)] * 3)]
        corners = [corner for corner in all_corners if corner in rows]
        weights = torch.tensor([np.prod(1 - abs(voxel / 4 - corner)[1:]) for corner in corners]).float()
        expected = weights @ coarse[[rows[corner] for corner in corners]] / weights.sum()
        torch.testing.assert_close(cells.interpolate(coarse)[row], expected)
