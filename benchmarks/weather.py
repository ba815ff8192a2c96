"""Simulated weather beside real weather. Usage: python -m benchmarks.weather WADS_DIRECTORY"""

import argparse
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.workload import measure_median_seconds
from engine.datasets import open_dataset
from engine.datasets.base import Frame
from engine.models.checkpoint import read_checkpoint
from engine.models.header import STARTER, STARTER_FILE
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.scans.scan import Scan
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.counting import count_scan, count_weathered
from engine.scoring.damage import compute_damage, count_phantoms_per_scan
from engine.weather import EFFECTS, apply_weather

# Linnhoff et al. (2022), repeated here so that an error in the simulator's constants is detected.
PUBLISHED_RATES = {
    "rain:10": {"false returns, %": 0.169, "their median range, m": 3.9, "extinction per km": 0.768},
    "rain:50": {"false returns, %": 0.845, "their median range, m": 3.9, "extinction per km": 3.84},
    "fog:200": {"false returns, %": 0, "extinction per km": 15},
    "fog:50": {"false returns, %": 0, "extinction per km": 60},
}


class Snowfall(NamedTuple):
    """Statistics of the snowflakes in a set of scans, and of their effect on a model."""

    false_returns: float  # percent of the distinct points
    median_range: float  # metres
    range_sigma: float  # standard deviation of the log range
    model_loss: float  # mIoU points
    phantoms: float  # flakes per scan that are labelled as a person or a vehicle


def load_starter() -> NetworkSegmenter:
    """Return the built-in model on the default runtime."""
    checkpoint = read_checkpoint(STARTER_FILE.read_bytes(), STARTER)
    return NetworkSegmenter(
        checkpoint.build_predictor(), checkpoint.header.training, start_runtime(Compute(), training=False)
    )


def compare_real_and_simulated_snow(frames: list[Frame], model: NetworkSegmenter) -> tuple[Snowfall, Snowfall]:
    """Return the statistics of the real flakes, and of `snow:moderate` on the same scans with those removed."""
    real_counts = ConfusionAccumulator()
    clean_counts = ConfusionAccumulator()
    simulated_counts = ConfusionAccumulator()
    real_points = []
    simulated_points = []
    for frame in frames:
        scan = frame.read()
        flake_mask = frame.read_false_return_mask()
        clean_scan = scan.take(~flake_mask)
        snowy = apply_weather(clean_scan, "snow:moderate")
        clean_labels = model(clean_scan).labels
        real_labels = model(scan).labels
        real_counts.add(
            frame.name, count_scan(scan.xyz, scan.labels, real_labels, scan.classes, false_return_mask=flake_mask)
        )
        clean_counts.add(frame.name, count_scan(clean_scan.xyz, clean_scan.labels, clean_labels, clean_scan.classes))
        simulated_counts.add(frame.name, count_weathered(clean_scan, clean_labels, snowy, model(snowy.scan).labels))
        real_points.append(_deduplicate_points(scan, flake_mask))
        simulated_points.append(_deduplicate_points(snowy.scan, snowy.false[~snowy.lost]))
    real_loss = clean_counts.compute_scores().miou - real_counts.compute_scores().miou
    simulated_loss = compute_damage(simulated_counts).model_loss
    return _summarise_snowfall(real_points, real_loss, real_counts), _summarise_snowfall(
        simulated_points, simulated_loss, simulated_counts
    )


def _deduplicate_points(scan: Scan, flake_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranges and flake mask of the distinct points. WADS stores two returns per beam, mostly equal."""
    point_indices = np.unique(scan.xyz, axis=0, return_index=True)[1]
    return scan.compute_ranges()[point_indices], flake_mask[point_indices]


def _summarise_snowfall(
    scans: list[tuple[np.ndarray, np.ndarray]], model_loss: float, accumulator: ConfusionAccumulator
) -> Snowfall:
    ranges, flake_mask = map(np.concatenate, zip(*scans, strict=True))
    phantoms = count_phantoms_per_scan(accumulator, accumulator.false_labels)
    return Snowfall(
        100 * flake_mask.mean(), np.median(ranges[flake_mask]), np.log(ranges[flake_mask]).std(), model_loss, phantoms
    )


def measure_open_field_rates(condition: str, wall_distance: float = 40.0) -> dict[str, float]:
    """Return the rates of PUBLISHED_RATES for a simulated circular wall, which stands in for the open test field."""
    azimuths = np.linspace(0, 2 * np.pi, 400_000, endpoint=False)
    xyz = (wall_distance * np.stack([np.cos(azimuths), np.sin(azimuths), np.sin(97 * azimuths) / 100], 1)).astype(
        np.float32
    )
    intensity = np.where(np.arange(len(azimuths)) % 10, np.float32(0.005), np.float32(1))
    weathered = apply_weather(Scan(xyz, intensity, np.zeros(len(azimuths), np.uint8)), condition)
    false_return_mask = weathered.false[~weathered.lost]
    clear_intensity = intensity[~weathered.lost]
    transmission = np.median((weathered.scan.intensity / clear_intensity)[~false_return_mask])
    return {
        "false returns, %": 100 * false_return_mask.mean(),
        "their median range, m": np.median(weathered.scan.compute_ranges()[false_return_mask])
        if false_return_mask.any()
        else np.nan,
        "extinction per km": -1000 * np.log(transmission) / (2 * wall_distance),
    }


def time_effects(scan: Scan) -> None:
    """Print the time of each weather effect on `scan` and on ten copies of it."""
    print(f"\nHeavy weather on one core, on {len(scan):,} points and on ten times as many:")
    large_scan = scan.join(*(replace(scan, xyz=scan.xyz + copy_index / 1000) for copy_index in range(1, 10)))
    for effect in EFFECTS:
        operations = (partial(apply_weather, cloud, f"{effect}:heavy") for cloud in (scan, large_scan))
        print(f"  {effect:16}", *(f"{measure_median_seconds(operation, 9) * 1e3:6.1f} ms" for operation in operations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wads")
    frames = open_dataset("wads", parser.parse_args().wads)["all"]
    time_effects(frames[0].read())
    print(f"\n{f'Snow on {len(frames)} WADS scans, starter model':44}{'real':>10}{'simulated':>10}")
    for name, real, simulated in zip(
        Snowfall._fields, *compare_real_and_simulated_snow(frames, load_starter()), strict=True
    ):
        print(f"  {name:42}{real:10.2f}{simulated:10.2f}")
    print(f"\n{'In the open':44}{'published':>10}{'simulated':>10}")
    for condition, published_rates in PUBLISHED_RATES.items():
        simulated = measure_open_field_rates(condition)
        for name, value in published_rates.items():
            print(f"  {condition:10}{name:32}{value:10.2f}{simulated[name]:10.2f}")


if __name__ == "__main__":
    main()
