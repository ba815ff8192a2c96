"""The demo: training three methods on simulated streets, with enough seeds to rank them."""

from db.home import Home
from engine.networks.compute import Compute
from squall.runs.requests import TrainingVariant, build_train_specs
from workers.processes.submit import queue_jobs
from workers.queue.creation import NewJob
from workers.queue.jobs import list_runs

METHOD_BATCHES = (("source-only", "squall"), ("dguil",))  # the two that differ most are queued first
SEED_COUNT = 3
WEATHER = ["fog", "intensity_gain"]  # the method `squall` trains in fog, so only intensity_gain can rank it


def queue_demo(home: Home) -> bool:
    """Queue the demo's trainings and return True. Return False if the home has any run, as it does after a restart."""
    if list_runs(home, limit=1):
        return False
    specs = []
    for methods in METHOD_BATCHES:
        variants = [TrainingVariant(method, {}) for method in methods]
        for seed in range(SEED_COUNT):
            specs += build_train_specs(home, variants, "streets", ["streets"], WEATHER, "demo", seed, Compute())
    queue_jobs(home, [NewJob(f"demo-{spec.training.method}-{spec.training.seed}", spec) for spec in specs])
    return True
