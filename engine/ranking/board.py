"""A board: one dataset split, class set and weather version on which models are scored and compared."""

from dataclasses import dataclass, field, replace

from engine import weather
from engine.classes import ClassSet

_SOURCE_LABEL_MAPS = ("semantickitti", "pointdr", "synlidar", "streets")  # the clear datasets that methods train on


@dataclass(frozen=True)
class Board:
    """One evaluation setting. Results on it are comparable, whatever their seed, backend or device.

    The field names are also column names of the `boards` table.
    """

    dataset: str
    split: str
    fingerprint: str
    label_map: str
    weather_version: int  # of the weather simulation; 0 if no weather is simulated
    simulated: bool  # the scans themselves are synthetic
    scans: int
    classes: ClassSet
    adverse: bool = False  # every scan was recorded in adverse weather
    class_map: str = field(default="", compare=False)  # the name of the class set, if it is not the dataset's
    outdated: bool = field(default=False, compare=False)  # the dataset's scans or labels have changed since

    @property
    def key(self) -> tuple[str, str, str, int]:
        """The board's identity, which does not depend on the dataset's name."""
        return self.fingerprint, self.split, self.label_map, self.weather_version

    @property
    def target(self) -> str:
        """The split as `--target` names it: "DATASET:SPLIT" or "DATASET:SPLIT@CLASS_MAP"."""
        return f"{self.dataset}:{self.split}" + (f"@{self.class_map}" if self.class_map else "")

    @property
    def scan_description(self) -> str:
        """A phrase for captions, such as "real scans under simulated weather"."""
        if self.simulated:
            description = "simulated scans"
        else:
            description = "corrupted real scans" if self.is_kitti_c else "real scans"
        if self.outdated:
            description += " of an earlier version of the dataset"
        if self.is_superseded:
            return f"{description} under the superseded simulated weather of version {self.weather_version}"
        return description + (" under simulated weather" if self.weather_version else "")

    @property
    def is_superseded(self) -> bool:
        """Whether the weather was simulated by an earlier version of the simulation."""
        return 0 < self.weather_version < weather.VERSION

    @property
    def is_stale(self) -> bool:
        """Whether the board is superseded or outdated. A stale board is listed last and is never the default."""
        return self.is_superseded or self.outdated

    @property
    def has_oracles(self) -> bool:
        """Whether a model trained on this dataset is an oracle, which has seen the domain that others generalise to."""
        return self.label_map.partition("@")[0] not in _SOURCE_LABEL_MAPS

    @property
    def unmodified_label(self) -> str:
        """The column title for this board's scans without simulated weather."""
        return "as recorded" if self.adverse and self.weather_version else "clear"

    @property
    def is_kitti_c(self) -> bool:
        return self.label_map == "semantickitti-c"


def find_clear_board(board: Board, boards: dict[int, Board]) -> tuple[int, Board] | None:
    """Return the id and the board that scores `board`'s scans before corruption, or None if `boards` has none.

    For SemanticKITTI-C, that is the largest copy of SemanticKITTI's sequence 08.
    """

    def has_same_scans(other: Board) -> bool:
        if board.weather_version:
            return replace(board, dataset=other.dataset, weather_version=0) == other
        return board.is_kitti_c and (other.label_map, other.split) == ("semantickitti", "val")

    candidates = [
        (board_id, other) for board_id, other in boards.items() if not other.weather_version and has_same_scans(other)
    ]
    return max(candidates, key=lambda item: (not item[1].outdated, item[1].scans), default=None)
