import numpy as np
import pytest
import torch
from torch.distributions import Normal

from engine.methods.grc import IMAGE_HEIGHT, IMAGE_WIDTH, RangeProjection, compute_divergence
from engine.networks.compute import Compute
from engine.networks.inputs import Voxels
from engine.networks.runtime import start_runtime
from tests.support.runs import build_tiny_training


def build_batch_from_polar(degrees, ranges, intensities):
    angles = np.radians(degrees)
    ranges = np.array(ranges)
    points = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), 0 * ranges, intensities])
    points = points.astype(np.float32)
    rows = np.arange(len(points))
    return start_runtime(Compute(device="cpu"), False).build_batch(
        Voxels(rows, points, rows, points), build_tiny_training().recipe
    )


def test_range_image_pixel_holds_nearest_point():
    image = RangeProjection(build_batch_from_polar([45.1, 45.1], [50, 25], [0.9, 0.2]), 360).render_images()
    assert image.shape == (1, 2, IMAGE_HEIGHT, IMAGE_WIDTH) and image.count_nonzero() == 2
    assert image[0, :, 6, IMAGE_WIDTH // 8].tolist() == pytest.approx([1, 0.2])


def test_range_image_is_narrow_for_sector_across_azimuth_wrap():
    image = RangeProjection(build_batch_from_polar([150, 179, -151], [25] * 3, [0.1, 0.2, 0.3]), 60).render_images()
    assert image.shape[3] == 176
    assert torch.nonzero(image[0, 1, 6]).flatten().tolist() == [0, 82, 167]


@pytest.mark.parametrize(("cap_elements", "expected_value", "expected_gradient"), [(True, 50.25, 0.5), (False, 0, 0)])
def test_divergence_with_one_collapsed_deviation(cap_elements, expected_value, expected_gradient):
    means = torch.ones(2, requires_grad=True)
    collapsed = Normal(torch.zeros(2), torch.tensor([1, 1e-4]))
    divergence = compute_divergence(Normal(means, 1), collapsed, cap_elements)
    divergence.backward()
    assert divergence.item() == pytest.approx(expected_value)
    assert means.grad.tolist() == pytest.approx([expected_gradient, 0])
