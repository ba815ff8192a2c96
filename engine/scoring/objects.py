"""Counts by object: how many of its points remain in weather, and how many of those a model labels correctly."""

from dataclasses import dataclass

import numpy as np

from engine.common.npz import decode_npz, encode_npz
from engine.weather import WEATHER
from engine.weather.condition import Condition

MIN_POINTS = 5  # an object with fewer points in the clear scan is not counted
MIN_TRUE_POSITIVES = 3  # correctly labelled points that an object needs to be detected


@dataclass(frozen=True)
class ObjectCounts:
    """The counts for one effect. An object that several scans show has a row for each of them.

    The `condition` axis is clear weather, followed by `strengths`.
    """

    strengths: np.ndarray  # (strength,), starting with the weakest
    block_keys: np.ndarray  # (scan,): each `Frame.block_key`
    scan_index: np.ndarray  # (object,)
    group_index: np.ndarray  # (object,): into THING_GROUPS
    distance: np.ndarray  # (object,): the median range of its points, in metres
    is_clustered: np.ndarray  # (object,): it has no instance id, and was found by clustering
    remaining_points: np.ndarray  # (object, condition): the number of its points that the sensor still reports
    true_positives: np.ndarray  # (object, condition): the number of those predicted as a class of its group

    def compute_detected_mask(self, perfect: bool = False) -> np.ndarray:
        """Return (object, condition): whether MIN_TRUE_POSITIVES points and half of the remaining ones are correct.

        With `perfect`, it is for a model that labels every remaining point correctly.
        """
        true_positives = self.remaining_points if perfect else self.true_positives
        return (true_positives >= MIN_TRUE_POSITIVES) & (2 * true_positives >= self.remaining_points)

    def to_bytes(self) -> bytes:
        """Return the arrays as .npz. The keys are a stored format."""
        arrays = {
            "strengths": self.strengths,
            "stretches": self.block_keys,
            "scan": self.scan_index,
            "group": self.group_index,
            "distance": self.distance,
            "clustered": self.is_clustered,
            "left": self.remaining_points,
            "hits": self.true_positives,
        }
        return encode_npz(arrays, compressed=True)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ObjectCounts":
        """Return the inverse of `to_bytes`."""
        arrays = decode_npz(data)
        return cls(
            strengths=arrays["strengths"],
            block_keys=arrays["stretches"],
            scan_index=arrays["scan"],
            group_index=arrays["group"],
            distance=arrays["distance"],
            is_clustered=arrays["clustered"],
            remaining_points=arrays["left"],
            true_positives=arrays["hits"],
        )


def list_strength_conditions(effect: str) -> list[Condition]:
    """Return a condition for each strength of `effect` at which objects are counted, starting with the weakest."""
    return [Condition(f"{effect}:{strength:g}") for strength in WEATHER[effect].slider_strengths]
