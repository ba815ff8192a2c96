import pytest
import torch

from engine.training.muon import Muon, orthogonalize
from engine.training.trainer import compute_learning_rate
from tests.support.runs import build_tiny_training


@pytest.mark.parametrize("shape", [(200, 16), (16, 48)])
def test_orthogonalize_keeps_singular_vectors_and_equalises_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    singular_matrix = left.T @ orthogonalize(left * torch.logspace(-4, -2.5, 16) @ right) @ right.T
    assert ((singular_matrix.diag() - 1).abs() < 0.35).all() and (
        singular_matrix - singular_matrix.diag().diag()
    ).abs().max() < 0.01
    assert not orthogonalize(torch.zeros(shape)).any()


def test_muon_matches_adamw_for_1d_parameters():
    actual, expected = (torch.nn.Parameter(torch.linspace(-1, 2, 5)) for _ in range(2))
    optimisers = Muon([actual], 0.1, 0.01), torch.optim.AdamW([expected], 0.1, (0.9, 0.99), weight_decay=0.01)
    for _ in range(5):
        for parameter, optimiser in zip((actual, expected), optimisers, strict=True):
            parameter.grad = parameter.detach() ** 3 + 1
            optimiser.step()
    torch.testing.assert_close(actual, expected)


def test_learning_rate_holds_peak_before_decay():
    recipe = build_tiny_training(steps=100, learning_rate=1, warmup=0.1, hold=0.6).recipe
    assert [compute_learning_rate(recipe, step) for step in (4, 30, 60, 80)] == pytest.approx([0.5, 1, 1, 0.5])
