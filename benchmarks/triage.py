"""How well triage orders labelled scans in mixed weather. Usage: python -m benchmarks.triage DATA [MODEL.py]

DATA holds `semantickitti` and `wads`. The doubt's weights were chosen on SemanticKITTI's sequences 00 to 04, so those
are left out. Each scan comes clear and in four draws of simulated fog, rain or snow.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import squall
from benchmarks.timing import create_temporary_home
from db.home import Home
from db.repositories.triages import read_labelled_sweep
from engine.datasets import open_dataset
from engine.datasets.base import Frame
from engine.scans.scan import Scan
from engine.scoring.counting import count_weathered
from engine.scoring.scores import compute_scores
from engine.weather import apply_weather
from engine.weather.base import Weathered, build_weathered
from squall.drives.triage_runs import list_triage_runs

STRENGTH_RANGES = {"fog": (25, 300), "rain": (5, 100), "snow": (1, 20)}


def write_mixed_weather_drive(frames: list[Frame], directory: Path) -> list[tuple[Scan, Weathered]]:
    """Write the drive to `directory`, and return each sweep's clear scan and weathered scan."""
    rng = np.random.default_rng(1)
    sweeps = []
    for scan in (frame.read() for frame in frames):
        sweeps.append((scan, build_weathered(scan)))
        for effect in rng.choice(list(STRENGTH_RANGES), 4).tolist():
            strength = np.exp(rng.uniform(*np.log(STRENGTH_RANGES[effect])))
            sweeps.append((scan, apply_weather(scan, f"{effect}:{strength:.3g}")))
    directory.mkdir()
    for index, (_, weathered) in enumerate(sweeps):
        np.save(directory / f"{index:06d}.npy", np.column_stack([weathered.scan.xyz, weathered.scan.intensity]))
    return sweeps


def print_correlations(
    directory: Path, sweeps: list[tuple[Scan, Weathered]], model: str, second_model: str | None
) -> None:
    """Triage the drive, and print the Spearman correlations of its doubt and uncertainty with the true errors."""
    doubts = squall.triage(directory, model, second=second_model).sort_values("sweep")["doubt"]
    home = Home()
    job, _ = list_triage_runs(home)[0]
    error_rates = []
    negated_mious = []
    uncertainties = []
    for index, (scan, weathered) in enumerate(sweeps):
        labelled_sweep = read_labelled_sweep(home, job.outcome["blocks"], index)
        counts = count_weathered(scan, scan.labels, weathered, labelled_sweep.labels).compute_totals()
        true_positives, _, false_negatives = counts.sum(0)
        error_rates.append(false_negatives / (true_positives + false_negatives))
        negated_mious.append(-compute_scores(counts, scan.classes).miou)
        uncertainties.append(labelled_sweep.indicators.uncertainty)
    series_pairs = [(doubts, error_rates), (doubts, negated_mious), (uncertainties, error_rates)]
    title = f"{directory.name}, {len(sweeps)} sweeps, {model}" + (f" beside {second_model}" if second_model else "")
    print(f"{title:56}", *(f"{spearmanr(x, y).statistic:12.2f}" for x, y in series_pairs), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    arguments = parser.parse_args()
    kitti = open_dataset("semantickitti", str(arguments.data / "semantickitti"))
    drives = {
        "semantickitti": [frame for frame in kitti["train"] + kitti["val"] if frame.name >= "05"],
        "wads": open_dataset("wads", str(arguments.data / "wads"))["all"],
    }
    print(f"{'Spearman correlation of the doubt with':56} wrong points   fall in mIoU  (confidence alone)")
    with create_temporary_home() as temporary_directory:
        model_pairs = [("starter", None)]
        if arguments.model:
            squall.add_model("mine", arguments.model)
            model_pairs += [("mine", None), ("mine", "starter")]
        for name, frames in drives.items():
            sweeps = write_mixed_weather_drive(frames, temporary_directory / name)
            for model_pair in model_pairs:
                print_correlations(temporary_directory / name, sweeps, *model_pair)


if __name__ == "__main__":
    main()
