"""A job's progress and throughput."""

import time

from db.repositories.leases import Lease

REPORT_SECONDS = 0.5


class Progress:
    """One stage of a job. It is written to the job's row at most every REPORT_SECONDS, and when it is complete."""

    def __init__(self, lease: Lease, stage: str, total: int, done: int = 0) -> None:
        """`total` is the stage's item count, or 0 while that is unknown."""
        self.total = total
        self.done = done
        self._lease = lease
        # The time and the item count after the first item, so that the throughput excludes kernel compilation.
        self._baseline: tuple[float, int] | None = None
        self._advanced_at = time.monotonic()
        self._reported_at = self._advanced_at
        lease.update(stage=stage, done=done, total=total, seconds_left=None)

    def advance(self) -> None:
        """Count one more item as done. Raises LeaseLostError."""
        self.advance_to(self.done + 1)

    def advance_to(self, done: int) -> None:
        """Raise the number of finished items to `done`; a lower value is ignored. Raises LeaseLostError."""
        if done <= self.done:
            return
        self.done = min(done, self.total or done)
        self._advanced_at = time.monotonic()
        self._baseline = self._baseline or (self._advanced_at, self.done)
        if self._advanced_at - self._reported_at >= REPORT_SECONDS or self.done == self.total:
            throughput = self.get_throughput()
            seconds_left = (self.total - self.done) / throughput if throughput else None
            self._lease.update(done=self.done, total=self.total, seconds_left=seconds_left)
            self._reported_at = self._advanced_at

    def get_throughput(self) -> float | None:
        """Return the items per second, or None until two items are done."""
        baseline_at, baseline_done = self._baseline or (self._advanced_at, self.done)
        elapsed_seconds = self._advanced_at - baseline_at
        return (self.done - baseline_done) / elapsed_seconds if elapsed_seconds > 0 else None

    def reset_throughput(self) -> None:
        """Measure the throughput anew from the next item."""
        self._baseline = None
