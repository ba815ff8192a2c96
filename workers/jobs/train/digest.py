"""The digest by which a study recognises an earlier, equivalent run. It is stored, so its input must not change."""

import hashlib
import json

from engine import weather
from engine.datasets.split import SplitRef
from workers.jobs.train import TrainSpec


def compute_run_digest(spec: TrainSpec, fingerprints: dict[SplitRef, str], method_code: str) -> str:
    """Return a hash that is equal for runs with the same result, whatever they and their datasets are named."""

    def identify_split(split: SplitRef) -> tuple[str, str]:
        return fingerprints[split], split.label_map_key

    hash_input = [
        spec.training.model_dump(mode="json", exclude_defaults=True),  # a new field with a default changes no digest
        identify_split(spec.source),
        sorted(map(identify_split, spec.targets)),
        sorted(spec.weather),
        spec.weather and weather.VERSION,
        method_code,
        *map(identify_split, spec.more_sources),
        *([spec.parent] if spec.parent else []),
    ]
    # Integers are parsed as floats, so that an option of 1 equals one of 1.0.
    canonical_json = json.dumps(json.loads(json.dumps(hash_input), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical_json.encode()).hexdigest()
