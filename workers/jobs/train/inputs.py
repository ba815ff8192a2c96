"""Opening the inputs of a training run: its sources, and any parent model that it fine-tunes."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from db.home import Home
from db.model_rows import ModelOrigin
from db.repositories.models import get_model, read_model_checkpoint
from db.repositories.split_identities import identify_frames, identify_split
from engine.datasets.leaks import SeenScans, merge_seen_scans
from engine.datasets.split import SplitRef
from engine.models.checkpoint import Checkpoint, read_checkpoint
from engine.models.header import read_seen_scans
from engine.models.model import ModelKind
from engine.training.source import Source, concatenate_sources, open_source, validate_labelled
from workers.jobs.train import TrainSpec


@dataclass(frozen=True)
class TrainingInputs:
    """The training data of a run, and the provenance of the model that it will produce."""

    source: Source  # all sources, concatenated
    fingerprints: dict[SplitRef, str]  # of each complete split, even if the recipe uses a subset
    seen_scans: SeenScans  # every scan that is used for training or for checkpoint selection
    sampled_ids: np.ndarray  # the ids that a checkpoint of format 1 stores for the same scans
    origin: ModelOrigin
    parent: Checkpoint | None = None


def open_training_inputs(home: Home, spec: TrainSpec) -> TrainingInputs:
    """Return the inputs of `spec`. Raises SquallError if a frame is invalid or a source has no labels."""
    recipe = spec.training.recipe
    sources = [open_source(split, recipe) for split in spec.sources]
    fingerprints = {}
    training_identities = []
    for source, split in zip(sources, spec.sources, strict=True):
        for frame in source.frames + source.validation:
            frame.validate()
        validate_labelled(source, str(split))
        split_identity = identify_split(home, split, split.list_frames())
        fingerprints[split] = split_identity.fingerprint
        uses_full_split = len(source.frames) == len(split_identity.minhash_signatures)
        training_identities.append(split_identity if uses_full_split else identify_frames(home, source.frames))
    combined_source = concatenate_sources(sources)
    seen_identities = list(training_identities)
    if recipe.checkpoint == "best":
        seen_identities.append(identify_frames(home, combined_source.validation))
    origin = ModelOrigin(
        ModelKind.TRAINED,
        source=spec.source_text,
        source_fingerprint="+".join(sorted(identity.fingerprint for identity in training_identities)),
        label_map="+".join(sorted({split.label_map_key for split in spec.sources})),
        simulated=all(split.simulated for split in spec.sources),
        classes=spec.source.classes,
    )
    seen_scans = merge_seen_scans([identity.seen_scans for identity in seen_identities])
    sampled_ids = np.concatenate([identity.sampled_ids for identity in seen_identities])
    inputs = TrainingInputs(combined_source, fingerprints, seen_scans, sampled_ids, origin)
    return _add_parent(home, inputs, spec.parent) if spec.parent else inputs


def _add_parent(home: Home, inputs: TrainingInputs, parent_name: str) -> TrainingInputs:
    """Return `inputs` for fine-tuning from the model `parent_name`.

    The new model inherits the parent's seen scans, and is ranked only with models of the same parent.
    """
    model = get_model(home, parent_name)
    data = read_model_checkpoint(home, model)
    parent = read_checkpoint(data, parent_name)
    parent_digest = hashlib.sha256(data).hexdigest()[:12]
    origin = replace(
        inputs.origin,
        source_fingerprint=f"{inputs.origin.source_fingerprint} from {parent_digest} ({model.source_fingerprint})",
        trained_weather=tuple(model.trained_weather),
        simulated=inputs.origin.simulated and model.simulated,
    )
    seen_scans = merge_seen_scans([inputs.seen_scans, read_seen_scans(data, parent_name)])
    return replace(inputs, seen_scans=seen_scans, origin=origin, parent=parent)
