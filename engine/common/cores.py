"""The number of CPU cores that a job may use."""

import os

SLOTS_VARIABLE = "SQUALL_SLOTS"  # the number of concurrent runs on this machine; set by `squall worker`


def count_available_cores() -> int:
    """Return the number of cores in this process's CPU affinity, which SLURM or `taskset` may restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_cores_per_slot() -> int:
    """Return the available cores divided by SQUALL_SLOTS, and at least 1."""
    return max(1, count_available_cores() // int(os.environ.get(SLOTS_VARIABLE, 1)))
