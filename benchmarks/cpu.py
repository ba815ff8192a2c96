"""MinkUNet on a CPU: Squall beside spconv and MinkowskiEngine. Usage: python -m benchmarks.cpu SCAN.bin...

Each engine has a process of its own, with its best settings. Their runs are interleaved, so that changes in load affect
all of them equally.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.peers import MinkowskiAdapter, PeerNet, SpconvAdapter
from benchmarks.workload import SquallNet, Workload, measure_device_seconds
from engine.networks.inputs import Voxels, build_voxels
from engine.recipe import resolve_recipe
from engine.scans.scan import Scan
from engine.scans.standalone import read_scan_bytes
from engine.sparse.cpu.machine import HAS_BF16, LANES
from engine.sparse.numba_backend import NumbaBackend
from engine.sparse.voxels import voxelise
from workers.processes.children import MALLOC_VARIABLES

PEERS = [name for name in ("spconv", "MinkowskiEngine") if find_spec(name)]
ENGINES = [*PEERS, "Squall fp32", *(["Squall bf16"] if HAS_BF16 else [])]
MINKOWSKI_VARIABLES = {"OMP_NUM_THREADS": str(torch.get_num_threads()), "OPENBLAS_NUM_THREADS": "1"}
if LANES == 16:
    MINKOWSKI_VARIABLES["OPENBLAS_CORETYPE"] = "SkylakeX"  # Debian's OpenBLAS does not recognise newer AVX-512 cores

_workload: Workload  # set in each engine's process


class Measurement(NamedTuple):
    """One engine's median times and peak resident memory."""

    inference_seconds: float
    training_seconds: float
    peak_gigabytes: float


def _prepare_workload(engine: str, voxels: Voxels) -> None:
    global _workload
    adapter_class = {"spconv": SpconvAdapter, "MinkowskiEngine": MinkowskiAdapter}.get(engine)
    net = PeerNet(adapter_class()) if adapter_class else SquallNet(NumbaBackend())
    _workload = Workload(net, voxels, "cpu", torch.bfloat16 if engine.endswith("bf16") else torch.float32)


def _time_task(task: Callable[[Workload], None]) -> float:
    return measure_device_seconds(lambda: task(_workload))


def _get_peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _start_engine_process(engine: str, voxels: Voxels) -> ProcessPoolExecutor:
    """The peers get the allocator settings of Squall's job process too, unless STOCK_PEERS is set."""
    malloc_variables = {} if engine in PEERS and os.environ.get("STOCK_PEERS") else MALLOC_VARIABLES
    with patch.dict(os.environ, malloc_variables | (MINKOWSKI_VARIABLES if engine == "MinkowskiEngine" else {})):
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        process.submit(_prepare_workload, engine, voxels).result()
    return process


def measure_engines(engines: list[str], voxels: Voxels, round_count: int) -> dict[str, Measurement]:
    """Return each engine's measurement over `round_count` interleaved rounds, after one warm-up round."""
    processes = {engine: _start_engine_process(engine, voxels) for engine in engines}

    def measure_medians(task: Callable[[Workload], None]) -> dict[str, float]:
        rounds = [
            {engine: process.submit(_time_task, task).result() for engine, process in processes.items()}
            for _ in range(round_count + 1)
        ]
        return {engine: statistics.median(durations[engine] for durations in rounds[1:]) for engine in engines}

    inference_seconds = measure_medians(Workload.run_inference)
    training_seconds = measure_medians(Workload.run_training_step)
    measurements = {}
    for engine, process in processes.items():
        peak_gigabytes = process.submit(_get_peak_gigabytes).result()
        measurements[engine] = Measurement(inference_seconds[engine], training_seconds[engine], peak_gigabytes)
        process.shutdown()
    return measurements


def benchmark_scan(name: str, scan: Scan, round_count: int, interleave: bool = True) -> None:
    """Print each engine's times on `scan`, and its speedups over the fastest peer."""
    recipe = resolve_recipe("paper", 1)
    keys, first_point_indices, _ = voxelise(scan.xyz, recipe.voxel_size)
    voxels = build_voxels(keys, scan.take(first_point_indices), recipe)
    measurements = {}
    for engines in [ENGINES] if interleave else [[engine] for engine in ENGINES]:
        measurements |= measure_engines(engines, voxels, round_count)
    peer_inference = min((measurements[peer].inference_seconds for peer in PEERS), default=np.nan)
    peer_training = min((measurements[peer].training_seconds for peer in PEERS), default=np.nan)
    print(f"\n{name}: {len(scan):,} points, {len(keys):,} voxels")
    print(f"{'':16}{'inference':>18}{'training step':>18}{'peak memory':>14}")
    for engine, (inference, training, peak_gigabytes) in measurements.items():
        print(
            f"{engine:16}{inference:10.3f} s {peer_inference / inference:4.1f}x"
            f"{training:10.3f} s {peer_training / training:4.1f}x{peak_gigabytes:11.2f} GB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", type=int, default=10, help="copies of the first scan to join into a large one")
    arguments = parser.parse_args()
    print(f"{torch.get_num_threads()} threads, {LANES} lanes. Ratios are to the faster of: {', '.join(PEERS)}.")
    scans = [read_scan_bytes(path.read_bytes(), str(path)).scan for path in arguments.scans]
    for path, scan in zip(arguments.scans, scans, strict=True):
        benchmark_scan(path.name, scan, arguments.rounds)
    if arguments.copies > 1:
        # Stacked, since spconv's grid must have fewer than 2**31 cells; a copy's ground lies above another's trees.
        shifts = np.arange(1, arguments.copies, dtype=np.float32)[:, None] * np.array([0, 0, 8], np.float32)
        large_scan = scans[0].join(*(replace(scans[0], xyz=scans[0].xyz + shift) for shift in shifts))
        # Not interleaved, since the engines' processes would not fit in memory at once.
        benchmark_scan(f"{arguments.copies} copies", large_scan, round_count=1, interleave=False)


if __name__ == "__main__":
    main()
