"""The methods' losses, compared with hand-computed values."""

import math

import pytest
import torch

from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.methods.base import compute_cross_entropy
from engine.methods.dguil import (
    DGUIL,
    apply_potential_uncertainty,
    compute_introspective_terms,
    sample_truncated_normal,
)
from engine.methods.mmd import GAMMAS, compute_mean_discrepancy
from engine.methods.pcl import compute_proxy_contrast, sample_per_class
from engine.methods.pointdr import PointDR, compute_prototype_contrast
from engine.networks.minkunet import MinkUNet


def build_logits(*probabilities):
    """Class 0 gets each probability, and the other 18 share the rest."""
    return torch.tensor([[p] + [(1 - p) / 18] * 18 for p in probabilities]).log()


def test_cross_entropy_averages_over_labelled_voxels():
    loss = compute_cross_entropy(build_logits(0.5, 0.25, 0.9), torch.tensor([0, 0, IGNORE]))
    assert loss.item() == pytest.approx((math.log(2) + math.log(4)) / 2)


def test_cross_entropy_weights_classes_by_count():
    # Four voxels of class 0 weigh 1/2 each, and the one of class 1, with probability 0.05, weighs 1.
    loss = compute_cross_entropy(
        build_logits(0.5, 0.5, 0.5, 0.5, 0.1), torch.tensor([0, 0, 0, 0, 1]), class_balance=0.5
    )
    assert loss.item() == pytest.approx((2 * math.log(2) + math.log(20)) / 3)


def test_cross_entropy_is_zero_without_labels():
    assert compute_cross_entropy(build_logits(0.5), torch.tensor([IGNORE])).item() == 0


def test_prototype_contrast_matches_hand_computed_value():
    bank = torch.zeros(len(SEMANTIC_KITTI), 2)
    bank[0, 0] = bank[1, 1] = 1
    loss = compute_prototype_contrast(
        torch.tensor([[0.6, 0.8], [1, 0]]), bank, torch.tensor([0, IGNORE]), temperature=0.2
    )
    assert loss.item() == pytest.approx(math.log(math.exp(3) + math.exp(4) + 17) - 3)


def test_prototype_bank_starts_at_class_means_then_applies_momentum():
    method = PointDR(PointDR.Options(), MinkUNet(0.1, 4))
    identity = torch.eye(128)
    method.update_bank(identity[:4], torch.tensor([0, 0, 1, IGNORE]))
    torch.testing.assert_close(method.bank[:2, :4], torch.tensor([[0.5, 0.5, 0, 0], [0, 0, 1, 0]]))
    method.update_bank(identity[3:4], torch.tensor([0]))
    torch.testing.assert_close(method.bank[:2, :4], torch.tensor([[0.495, 0.495, 0, 0.01], [0, 0, 0.99, 0]]))


def test_potential_uncertainty_matches_hand_computed_values():
    # Channel means are 1 and 5, and stds 1 and 3, so the uncertainties are sqrt(8) and sqrt(2).
    features = torch.tensor([[0.0, 2], [1, 5], [2, 8]])
    mean_noise = torch.tensor([[1.0, 0], [0, -1], [0, 0]])
    std_noise = torch.tensor([[0.0, 1], [2, 0], [-1, 0]])
    expected = torch.tensor([[8**0.5, 2 - 2**0.5], [1, 5 - 8**0.5], [2 - 2**0.5, 8]])
    torch.testing.assert_close(
        apply_potential_uncertainty(features, mean_noise, std_noise), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("printed", [False, True])
def test_potential_uncertainty_is_finite_for_one_channel(printed):
    features = torch.tensor([[0.0], [1], [2]], requires_grad=True)
    output = apply_potential_uncertainty(features, torch.ones(3, 1), torch.ones(3, 1), printed)
    (gradient,) = torch.autograd.grad(output.square().sum(), features)
    torch.testing.assert_close(output, features, atol=0.01, rtol=0)  # one channel has no variance across channels
    assert gradient.isfinite().all()


def test_truncated_normal_has_expected_bound_and_std():
    torch.manual_seed(0)
    noise = sample_truncated_normal(torch.empty(200_000))
    assert 1.99 < noise.abs().max() <= 2.0001
    assert noise.std().item() == pytest.approx(0.8796, abs=0.005)


def test_introspective_terms_match_hand_computed_values():
    # The voxels' variances are 1 and 0, and their mean absolute differences 2/3 and 3.
    consistency, variance = compute_introspective_terms(
        torch.tensor([[0.0, 1, 2], [3, 3, 3]]), torch.tensor([[1.0, 1, 1], [0, 0, 0]])
    )
    assert consistency.item() == pytest.approx((math.exp(-1) * 2 / 3 + 3) / 2)
    assert variance.item() == pytest.approx(0.5)


def test_teacher_averages_parameters_and_copies_buffers():
    net = MinkUNet(0.1, 4)
    method = DGUIL(DGUIL.Options(ema_rate=0.9), net)
    with torch.no_grad():
        net.stem[0].norm.weight.fill_(11)
        net.stem[0].norm.running_mean.fill_(7)
        method.update_teacher(net, 600)
    assert method.teacher.stem[0].norm.weight[0].item() == pytest.approx(2)
    assert method.teacher.stem[0].norm.running_mean[0].item() == 7


@pytest.mark.parametrize(("step_count", "expected_rate"), [(1, 0), (600, 29 / 30), (1600, 0.9875), (239_150, 0.999)])
def test_default_ema_rate_fits_the_run_length(step_count, expected_rate):
    net = MinkUNet(0.1, 4)
    method = DGUIL(DGUIL.Options(), net)
    with torch.no_grad():
        net.stem[0].norm.weight.zero_()
        method.update_teacher(net, step_count)
    assert method.teacher.stem[0].norm.weight[0].item() == pytest.approx(expected_rate)


def test_potential_uncertainty_uses_variances_when_printed():
    # Channel means are 1 and 5, and variances 1 and 9, so the uncertainties are 8 and 32.
    features = torch.tensor([[0.0, 2], [1, 5], [2, 8]])
    alpha = torch.tensor([[0.0, 1], [1, 0], [0, 0]])
    expected = torch.tensor([[0, 41 * -3 / 9 + 13], [9, 5], [2, 8]])
    torch.testing.assert_close(
        apply_potential_uncertainty(features, alpha, alpha, printed=True), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("distance", "expected"), [("l1", 3.5), ("l2", 12.5**0.5), ("cosine", 1 - 9 / (41 * 2) ** 0.5)]
)
def test_introspective_consistency_uses_selected_distance(distance, expected):
    consistency, _ = compute_introspective_terms(torch.tensor([[1.0, 1]]), torch.tensor([[4.0, 5]]), distance)
    assert consistency.item() == pytest.approx(expected, abs=1e-6)


def test_introspective_terms_use_probabilities_when_printed():
    consistency, variance = compute_introspective_terms(torch.tensor([[3.0, 1]]).log(), torch.zeros(1, 2), printed=True)
    assert (consistency.item(), variance.item()) == pytest.approx((math.exp(-0.125) * 0.5, 0.125))


def test_mean_discrepancy_matches_hand_computed_value():
    x = torch.tensor([[0.0, 0]])
    y = torch.tensor([[3.0, 4]])
    assert compute_mean_discrepancy(x, y).item() == pytest.approx(
        sum(2 - 2 * math.exp(-25 * gamma) for gamma in GAMMAS)
    )


def test_proxy_contrast_uses_other_classes_as_negatives():
    # The cosines to their own proxies are 1, 0.8 and 0. Only the first two are at an acute angle across classes.
    embeddings = torch.tensor([[2.0, 0], [0.6, 0.8], [-1, 0]])
    labels = torch.tensor([0, 1, 1])
    expected = (math.log(1 + math.exp(-0.8)) + math.log(1 + math.exp(-0.4)) + 0) / 3
    assert compute_proxy_contrast(embeddings, torch.eye(2), labels, scale=2).item() == pytest.approx(expected)


def test_sample_per_class_caps_classes_and_skips_ignore():
    labels = torch.tensor([4, 4, 4, 4, 1, IGNORE, IGNORE])
    assert labels[sample_per_class(labels, 2)].tolist() == [1, 4, 4]
