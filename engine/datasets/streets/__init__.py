"""`streets`: procedural scenes scanned with a real sensor's beams. A scan is simulated from its seed, then cached."""

from dataclasses import dataclass

from engine.datasets.base import MINHASH_SIZE, FileHashCache, Frame, Splits
from engine.datasets.hashing import compute_sampled_id
from engine.datasets.streets.cache import read_or_simulate
from engine.scans.scan import Scan

VERSION = 1  # increment after any change to the scans, so that earlier results stay on separate boards
MIXED_VERSION = 1  # the same, for `streets-mixed`
SEEDS = {"train": range(1000, 5000), "val": range(24)}


@dataclass(frozen=True)
class StreetFrame(Frame):
    """A simulated scan, determined by its seed and sensor."""

    seed: int
    beam_count: int | None  # None in `streets-mixed`, where each scan has a different sensor

    def read(self) -> Scan:
        return read_or_simulate(self.seed, f"{self.beam_count or 'mixed'} beams", self.simulate)

    def simulate(self) -> Scan:
        """Return the scan, bypassing the cache."""
        # Numba is slow to import.
        from engine.datasets.streets.mixed.sensors import simulate_mixed_street_scan
        from engine.datasets.streets.sensor import simulate_street_scan

        if self.beam_count:
            return simulate_street_scan(self.seed, self.beam_count)
        return simulate_mixed_street_scan(self.seed)

    def validate(self) -> None:
        """Do nothing: a simulated frame has no files to validate."""

    def compute_hashes(self, cache: FileHashCache) -> tuple[bytes, bytes]:
        # The id omits the sensor: a scene that a model trained on is a leak with any sensor.
        scene = compute_sampled_id(f"{'street' if self.beam_count else 'mixed street'} {self.seed}".encode())
        version = (
            f"version {VERSION}, {self.beam_count} beams" if self.beam_count else f"version {VERSION}.{MIXED_VERSION}"
        )
        return scene + version.encode(), (2 * scene).ljust(8 + 8 * MINHASH_SIZE, b"\0")


def find_splits(beam_count: int | None) -> Splits:
    """Return the frames of each split, for the sensor with `beam_count` beams, or for `streets-mixed` if it is None.

    Each frame is a separate drive.
    """
    return {
        name: [StreetFrame(f"{seed:06d}", None, f"{seed:06d}", 0, seed, beam_count) for seed in seeds]
        for name, seeds in SEEDS.items()
    }
