"""Opening a split as an evaluation target, and storing its results."""

from dataclasses import dataclass, replace

from db.home import Home
from db.repositories.leases import Lease
from db.repositories.result_writer import RunInfo, save_results
from db.repositories.split_identities import identify_frames, identify_split
from engine import weather
from engine.classes import IGNORE, ClassSet
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.datasets.base import Frame
from engine.datasets.leaks import SeenScans, validate_no_leak
from engine.datasets.split import SplitRef
from engine.ranking.board import Board
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import count_skipped_scans
from engine.weather import EFFECTS
from engine.weather.condition import ALL, CLEAR, Condition

Accumulators = dict[Condition, ConfusionAccumulator]

_MAX_LISTED_CLASSES = 8


@dataclass(frozen=True)
class Target:
    """The validated frames of a split, and the leaderboard that their results belong to."""

    frames: list[Frame]
    board: Board
    unmapped_classes: tuple[str, ...] = ()  # a custom dataset's classes that its class map ignores

    def validate_unchanged(self, home: Home) -> None:
        """Raise SquallError if the frames' files have changed since the target was opened."""
        if identify_frames(home, self.frames).fingerprint != self.board.fingerprint:
            raise SquallError(f"The files of {self.board.target} changed while they were being scored. Retry the run.")

    def validate_and_log_scores(self, lease: Lease, accumulators: Accumulators, model_classes: ClassSet) -> list[str]:
        """Log the mIoU and any warnings, and return the warnings. Call it before `save_results`.

        Raises SquallError if the files have changed or no point is labelled.
        """
        self.validate_unchanged(lease.home)
        target_name = self.board.target
        scores = accumulators[ALL].compute_scores()
        if scores.miou is None:
            raise SquallError(f"{target_name} has no labelled point, so there is nothing to score.")
        warnings = self._format_skipped_scan_warnings(accumulators)
        missing_classes = model_classes.find_missing_classes(self.board.classes)
        if scored_missing_classes := [name for name in missing_classes if scores.iou[name] is not None]:
            names = format_truncated_list(scored_missing_classes, _MAX_LISTED_CLASSES)
            warnings.append(f"No class of the model counts as {names} in {target_name}, so each scores 0.")
        if self.unmapped_classes:
            names = format_truncated_list(self.unmapped_classes, _MAX_LISTED_CLASSES)
            warnings.append(f"{target_name} has no class for {names}, so those points are not scored.")
        for line in (f"{target_name}: mIoU {scores.miou:.1f} over {scores.classes} classes.", *warnings):
            lease.log(line)
        return warnings

    def save_results(self, lease: Lease, model_id: int, accumulators: Accumulators, info: RunInfo) -> list[int]:
        """Store one result for each condition and return their ids. Simulated conditions go on a separate board."""
        block_keys = {frame.name: frame.block_key for frame in self.frames}
        result_ids = []
        for is_simulated in dict.fromkeys(condition.simulated for condition in accumulators):
            board = replace(self.board, weather_version=weather.VERSION if is_simulated else 0)
            board_accumulators = {
                condition: accumulator
                for condition, accumulator in accumulators.items()
                if condition.simulated == is_simulated
            }
            result_ids += save_results(lease, model_id, board, board_accumulators, block_keys, info)
        return result_ids

    def _format_skipped_scan_warnings(self, accumulators: Accumulators) -> list[str]:
        skipped_counts = {}
        for condition, accumulator in accumulators.items():
            if skipped_count := count_skipped_scans(accumulator):
                skipped_counts[condition.effect] = skipped_count
        return [
            f"{effect} left {count:,} of the {self.board.scans:,} scans of {self.board.target} as they are: it needs "
            f"{EFFECTS[effect].requirement}."
            for effect, count in skipped_counts.items()
        ]


def open_target(home: Home, split: SplitRef, seen_scans: SeenScans | None = None) -> Target:
    """Return the target for `split`. Raises SquallError if a frame is invalid or the split overlaps `seen_scans`."""
    frames = split.list_frames()
    for frame in frames:
        frame.validate()
    identity = identify_split(home, split, frames)
    if seen_scans is not None:
        validate_no_leak(
            seen_scans, str(split), identity.minhash_signatures, identity.sampled_ids, identity.tail_signatures
        )
    is_adverse = split.dataset_kind.adverse or all(frame.condition not in (None, CLEAR) for frame in frames)
    board_key = split.dataset, split.split, identity.fingerprint, split.label_map_key, 0
    class_map_name = split.class_map.name if split.class_map else ""
    board = Board(*board_key, split.simulated, len(frames), split.classes, is_adverse, class_map_name)
    return Target(frames, board, _list_unmapped_classes(split))


def _list_unmapped_classes(split: SplitRef) -> tuple[str, ...]:
    dataset_classes = split.dataset_kind.resolved_classes
    if dataset_classes.name:  # only a built-in class set has a name
        return ()
    lookup = dataset_classes.build_lookup_to(split.classes)
    return tuple(name for name, class_id in zip(dataset_classes.names, lookup, strict=False) if class_id == IGNORE)
