from db.starter import SOURCE_DATASETS
from engine.datasets import open_dataset
from engine.datasets.identity import compute_split_identity
from engine.models.checkpoint import read_checkpoint
from engine.models.header import STARTER, STARTER_FILE
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.recipe import resolve_recipe
from engine.scoring.evaluation import evaluate


def load_starter():
    return read_checkpoint(STARTER_FILE.read_bytes(), STARTER)


def test_starter_is_small_and_matches_its_preset_and_simulated_sources():
    checkpoint = load_starter()
    assert STARTER_FILE.stat().st_size <= 12_000_000
    assert checkpoint.header.training.recipe == resolve_recipe("starter", 0)
    assert "intensity" not in checkpoint.header.training.recipe.features
    frames = [frame for name in SOURCE_DATASETS for frame in open_dataset(name, "")["train"]]
    assert set(checkpoint.seen_scans) == set(compute_split_identity(frames).seen_scans.scan_ids)


def test_starter_segments_real_streets(real_data_directory):
    checkpoint = load_starter()
    splits = open_dataset("semantickitti", real_data_directory / "semantickitti")
    segmenter = NetworkSegmenter(
        checkpoint.build_predictor(), checkpoint.header.training, start_runtime(Compute(), False)
    )
    scores = evaluate(segmenter, splits["train"] + splits["val"])["all"].compute_scores()
    assert scores.miou >= 35
    assert min(scores.iou[name] for name in ("car", "road", "building", "vegetation")) >= 50


def test_starter_finds_cars_in_real_snow(real_data_directory):
    checkpoint = load_starter()
    segmenter = NetworkSegmenter(
        checkpoint.build_predictor(), checkpoint.header.training, start_runtime(Compute(), False)
    )
    scores = evaluate(segmenter, open_dataset("wads", real_data_directory / "wads")["all"])["all"].compute_scores()
    assert scores.miou >= 48 and scores.iou["car"] >= 45


def test_fixed_grid_labels_are_unaffected_by_distant_outlier():
    checkpoint = load_starter()
    scan = open_dataset("streets-32", "")["val"][0].read()
    scan_with_outlier = scan.join(scan.take(scan.xyz[:, 2].argmin(keepdims=True)).translate((0, 0, -0.2)))

    def measure_changed_fraction(preset):
        recipe = checkpoint.header.training.recipe.model_copy(update={"grid": resolve_recipe(preset, 1).grid})
        training = checkpoint.header.training.model_copy(update={"recipe": recipe})
        segmenter = NetworkSegmenter(checkpoint.build_predictor(), training, start_runtime(Compute(), False))
        return (segmenter(scan).labels != segmenter(scan_with_outlier).labels[:-1]).mean()

    assert (
        max(map(measure_changed_fraction, ("quick", "demo", "starter")))
        < 0.001
        < 0.02
        < measure_changed_fraction("paper")
    )
