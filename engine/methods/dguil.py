"""DGUIL. Equation numbers are the paper's. Where it and the authors' code differ, the code is the default."""

import copy
import math
from collections.abc import Callable
from typing import Literal

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from engine.augment import strong_view
from engine.methods.base import Draw, Method, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch, mirror_batch
from engine.scans.scan import Scan
from engine.sparse.backend import Backend

EPSILON = 1e-5
DROPOUT_RATE = 0.3  # Table 5
PAPER_EMA_RATE = 0.999
MIN_EMA_TIME_CONSTANTS = 20  # per run, so that the teacher's random initialisation decays within its first quarter


class DGUIL(Method):
    """Perturbs features within their uncertainty (PUM) and learns from a momentum teacher (MIL) (He et al., 2024)."""

    needs_levels = True

    class Options(Method.Options):
        pum: bool = Field(True, description="Potential uncertainty modelling, or the alternative in `perturbation`")
        mil: bool = Field(True, description="Momentum introspective learning")
        levels: tuple[Literal[1, 2, 3, 4, 5], ...] = Field((2, 3, 4, 5), description="Which of L1-L5 are perturbed")
        perturbation: Literal["uncertainty", "augmentation", "dropout"] = Field(
            "uncertainty", description="Table 5: PUM, a mirrored scan for the teacher, or feature dropout"
        )
        mil_weight: float = Field(3e-4, ge=0, description="Lambda in equation 12")
        distance: Literal["l1", "l2", "cosine"] = Field("l1", description="Between student and teacher, as in Table 8")
        ema_rate: float | None = Field(
            None, ge=0, le=1, description="Delta in equation 8. By default 1 - 20 / steps, at most the paper's 0.999"
        )
        equations: Literal["code", "printed"] = Field(
            "code", description="As the authors' code or their paper has them"
        )

    def __init__(self, options: Options, net: Backbone) -> None:
        super().__init__(options, net)
        if options.mil:
            self.teacher = copy.deepcopy(net).requires_grad_(False)
        # The teacher's and the student's parameters, and their buffers. Listing them takes a tenth of a GPU's step.
        self._weights: list[list[Tensor]] = []
        self._statistics: list[list[Tensor]] = []

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        return [strong_view(scan, rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        (batch,) = views
        options = self.options
        if not options.mil:
            return {"segmentation": segmentation_loss(self.compute_perturbed_logits(net, batch), batch)}
        with torch.no_grad():
            self.update_teacher(net, batch.recipe.steps)
            teacher_logits = self.compute_teacher_logits(batch)  # eq. 9
        logits = self.compute_perturbed_logits(net, batch)  # eq. 7
        consistency, variance = compute_introspective_terms(
            logits, teacher_logits, options.distance, options.equations == "printed"
        )
        return {  # eq. 12
            "segmentation": segmentation_loss(logits, batch),  # eq. 1
            "consistency": options.mil_weight * consistency,
            "variance": options.mil_weight * variance,
        }

    def update_teacher(self, net: Backbone, step_count: int) -> None:
        """Apply eq. 8, in a run of `step_count` steps. Batch-norm statistics are copied, not averaged."""
        if not self._weights:  # not in __init__, since moving the networks to their device replaces the buffers
            self._weights = [list(network.parameters()) for network in (self.teacher, net)]
            self._statistics = [list(network.buffers()) for network in (self.teacher, net)]
        ema_rate = compute_default_ema_rate(step_count) if self.options.ema_rate is None else self.options.ema_rate
        get_ema_multi_avg_fn(ema_rate)(self._weights[0], self._weights[1], None)
        if self._statistics[0]:
            torch._foreach_copy_(self._statistics[0], self._statistics[1])

    def compute_teacher_logits(self, batch: Batch) -> Tensor:
        """Return the teacher's logits under its own draw of the perturbation."""
        if self.options.pum and self.options.perturbation == "augmentation":
            mirrored_batch, rows = mirror_batch(batch)
            return self.teacher(mirrored_batch)[rows]
        return self.compute_perturbed_logits(self.teacher, batch)

    def compute_perturbed_logits(self, net: Backbone, batch: Batch) -> Tensor:
        """Return the logits with the encoder's outputs perturbed before they enter the decoder (eq. 6)."""
        level_numbers = self.options.levels if self.options.pum else ()
        perturb = self.select_perturbation(batch.backend)
        levels = net.encode(batch)
        levels = [perturb(level) if number in level_numbers else level for number, level in enumerate(levels, 1)]
        return net.classify(net.decode(levels, batch))

    def select_perturbation(self, backend: Backend) -> Callable[[Tensor], Tensor]:
        """Return `perturb`, or the backend's fused kernel if it has one and the options are the defaults."""
        is_default = (self.options.perturbation, self.options.equations) == ("uncertainty", "code")
        if backend.fuses_uncertainty and is_default and type(self).perturb is DGUIL.perturb:
            return lambda x: backend.apply_fused_uncertainty(x, torch.randint(2**62, (1,), device=x.device), EPSILON)
        return self.perturb

    def perturb(self, features: Tensor) -> Tensor:
        """Return one level's features under the perturbation that the options select."""
        match self.options.perturbation, self.options.equations:
            case "uncertainty", "code":
                return apply_potential_uncertainty(
                    features, sample_truncated_normal(features), sample_truncated_normal(features)
                )
            case "uncertainty", "printed":
                alpha = torch.randn_like(features, dtype=torch.float32)
                return apply_potential_uncertainty(features, alpha, alpha, printed=True)
            case "dropout", _:
                return nn.functional.dropout(features, DROPOUT_RATE)
        return features


def compute_default_ema_rate(step_count: int) -> float:
    """Return the paper's rate for a run of 20,000 steps or more, and a faster one for a shorter run."""
    return min(PAPER_EMA_RATE, max(0.0, 1 - MIN_EMA_TIME_CONSTANTS / step_count))


def apply_potential_uncertainty(
    features: Tensor, mean_noise: Tensor, std_noise: Tensor, printed: bool = False
) -> Tensor:
    """Apply PUM to (voxels, channels) features. The two noise tensors, of the same shape, are the paper's alpha."""

    def to_std(variance: Tensor) -> Tensor:
        return variance if printed else (variance + EPSILON).sqrt()  # the paper prints variances; the code takes roots

    features = features.float()
    mean = features.mean(0)
    centred = features - mean
    std = to_std(centred.square().sum(0) / max(len(features) - 1, 1))
    correction = min(len(mean) - 1, 1)  # the unbiased variance of a single channel would be NaN
    mean_uncertainty = to_std(mean.var(correction=correction))  # eq. 2
    std_uncertainty = to_std(std.var(correction=correction))
    random_mean = torch.addcmul(mean, mean_noise, mean_uncertainty)  # eq. 3 and 4
    random_std = torch.addcmul(std, std_noise, std_uncertainty)
    return torch.addcmul(random_mean, random_std, centred / (std + EPSILON))  # eq. 5


def sample_truncated_normal(like: Tensor) -> Tensor:
    """Return float32 samples of a standard normal truncated to [-2, 2], with the shape and device of `like`."""
    bound = math.erf(2 / math.sqrt(2))
    return torch.empty_like(like, dtype=torch.float32).uniform_(-bound, bound).erfinv_().mul_(math.sqrt(2))


def compute_introspective_terms(
    student: Tensor, teacher: Tensor, distance: str = "l1", printed: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the consistency and variance terms of eq. 11, as means over all voxels, labelled or not.

    The code takes raw logits and averages over classes; the paper prints probabilities and a norm.
    """
    if printed:
        student = student.softmax(1)
        teacher = teacher.softmax(1)
    class_count = student.shape[1]
    variance = (student - student.mean(1, keepdim=True)).square().sum(1) / max(class_count - 1, 1)
    if distance == "cosine":
        divergence = 1 - nn.functional.cosine_similarity(student, teacher)
    else:  # eq. 10
        order = {"l1": 1, "l2": 2}[distance]
        normaliser = 1 if printed else class_count ** (1 / order)
        divergence = torch.linalg.vector_norm(student - teacher, order, 1) / normaliser
    return (torch.exp(-variance) * divergence).mean(), variance.mean()
