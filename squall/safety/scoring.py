"""Obtaining the counts of the candidate and the baseline.

A stored result identifies a checkpoint, whose weights Squall keeps. It does not identify a model file, which can read
any other file, so a model file is run on the whole target for every comparison. So is a candidate checkpoint that runs
the code of a plug-in.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from db.repositories.leases import Lease
from db.repositories.plugins import requires_plugin
from db.repositories.result_writer import RunInfo
from db.repositories.results import list_conditions_from_other_runs
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.models.model import Model
from engine.models.process import ProcessSegmenter
from engine.models.reference_output import ReferenceOutput, describe_output_change
from engine.networks.compute import Compute
from engine.scoring.bootstrap import resample_blocks
from engine.weather.condition import ALL, Condition
from squall.leaderboards.current_target import CurrentTarget
from squall.safety.model_scores import ModelScores
from workers.execution.progress import Progress
from workers.jobs.evaluate import EvaluateSpec
from workers.processes.inline import run_inline
from workers.processes.submit import ProgressContextFactory
from workers.queue.jobs import Job


class ModelFileRun(NamedTuple):
    """The outcome of running a model file on the whole target."""

    scores: ModelScores
    is_modified: bool  # its predictions differ from the stored results or from the reference output


@dataclass
class Scorer:
    """Scores models on `target` in `conditions`, and collects the messages of the runs."""

    target: CurrentTarget
    conditions: Sequence[Condition]
    compute: Compute
    run_job: Callable[[EvaluateSpec], Job]
    watch_progress: ProgressContextFactory
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _model_file_runs: dict[int, ModelFileRun] = field(default_factory=dict)

    def score_candidate(self, model: Model) -> ModelScores:
        """Return the counts of `model` as it is now. Raise SquallError if they cannot be obtained."""
        if not model.is_runnable:
            scores = self._load_or_evaluate(model)
            self._validate_single_run(model)
            return scores
        if not model.code:
            return self._load_or_evaluate(model, ignore_stored=requires_plugin(self.target.home, model.name))
        run = self._run_model_file(model)
        if run.is_modified:
            self.notes.append(
                f"The predictions of {model.name} differ from the stored ones. These figures are of {model.code.path} "
                "as it is now, and were not saved."
            )
        return run.scores

    def score_baseline(self, model: Model) -> list[ModelScores]:
        """Return each version of `model` that the candidate must be compared with.

        A modified model file has two. Its present counts alone would hide an edit to a file that both models read, and
        its stored counts alone would hide an improvement. Raise SquallError if a version cannot be obtained.
        """
        if not (model.is_runnable and model.code):
            return [self._load_or_evaluate(model)]
        stored = self._load_scores(model)
        missing_conditions = stored.list_missing_conditions(self.conditions)
        if not missing_conditions and not model.code.exists:
            self.warnings.append(
                f"The baseline {model.name} cannot run here ({model.code.path}), so its stored results are used."
            )
            return [stored]
        run = self._run_model_file(model)
        if not run.is_modified:
            return [run.scores]
        if missing_conditions:
            raise SquallError(
                f"The predictions of the baseline '{model.name}' have changed since it was added or scored, and it has "
                f"no stored result on {self.target} in {format_truncated_list(missing_conditions)}. Undo the change, "
                f"or add {model.code.path} under a new name. If it only samples at random, first score it there with "
                "`squall evaluate`."
            )
        self.notes.append(
            f"The predictions of the baseline {model.name} differ from the stored ones. The candidate is compared with "
            "both versions, and the less favourable comparison is shown."
        )
        return [run.scores, stored]

    def _build_spec(self, model: Model) -> EvaluateSpec:
        weather = tuple(condition for condition in self.conditions if condition.simulated)
        return EvaluateSpec(model=model.name, targets=(self.target.split,), weather=weather, compute=self.compute)

    def _load_scores(self, model: Model) -> ModelScores:
        entries = [self.target.find_entry(model), self.target.find_entry(model, simulated=True)]
        return ModelScores.from_entries(model.name, filter(None, entries), self.conditions)

    def _load_or_evaluate(self, model: Model, ignore_stored: bool = False) -> ModelScores:
        scores = self._load_scores(model)
        missing_conditions = scores.list_missing_conditions(self.conditions)
        if (missing_conditions or ignore_stored) and model.is_runnable:
            self.warnings += self.run_job(self._build_spec(model)).outcome["warnings"]
            scores = self._load_scores(model)
            if scores.list_missing_conditions(self.conditions):
                raise SquallError(f"The files of {self.target} changed during the comparison. Run it again.")
        elif missing_conditions:
            split = self.target.split
            class_suffix = f"@{split.classes.name}" if model.classes != split.classes and not split.class_map else ""
            weather = "" if missing_conditions == [ALL] else f" in {format_truncated_list(missing_conditions)}"
            raise SquallError(
                f"'{model.name}' has no result on {split} as it is now{weather}, and Squall cannot run it. "
                f"Score it on {split}{class_suffix.rstrip('@')} first."
            )
        return scores

    def _validate_single_run(self, model: Model) -> None:
        """Raise SquallError unless the last run on the target scored every condition, since code may change between."""
        clear_entry = self.target.find_entry(model)
        simulated_entry = self.target.find_entry(model, simulated=True)
        if not (clear_entry and simulated_entry):
            return
        result_ids = [simulated_entry.result_ids[condition] for condition in self.conditions if condition.simulated]
        if conditions := list_conditions_from_other_runs(self.target.home, clear_entry.result_ids[ALL], result_ids):
            raise SquallError(
                f"'{model.name}' was scored again on {self.target}, and may have changed since it was scored in "
                f"{format_truncated_list(conditions)}. Score it again, with all compared conditions in one call."
            )

    def _run_model_file(self, model: Model) -> ModelFileRun:
        """Run `model` in this process, so that no worker with another copy of its files takes a shard."""
        if model.id not in self._model_file_runs:
            with self.watch_progress() as on_progress:
                spec = self._build_spec(model)
                run_inline(self.target.home, model.name, spec, lambda lease: self._evaluate(lease, model), on_progress)
        return self._model_file_runs[model.id]

    def _evaluate(self, lease: Lease, model: Model) -> dict[str, Any]:
        """Score a model file, and save the conditions that have no stored result unless the file is modified."""
        from engine.scoring.evaluation import evaluate  # Numba is slow to import
        from workers.execution.targets import open_target

        assert model.code and model.probe
        weather = self._build_spec(model).weather
        target = open_target(lease.home, self.target.split)
        if target.board.fingerprint != self.target.fingerprint:
            raise SquallError(f"The files of {self.target} changed during the comparison. Run it again.")
        reference_output = ReferenceOutput.from_bytes(lease.artifacts.read(model.probe))
        with closing(ProcessSegmenter(model.code, model.classes)) as segmenter:
            output_change = describe_output_change(segmenter, reference_output, model.classes)
            progress = Progress(lease, "evaluating", len(target.frames) * (1 + len(weather)))
            accumulators = evaluate(segmenter, target.frames, weather, lambda *_: progress.advance())
        warnings = target.validate_and_log_scores(lease, accumulators, model.classes)
        blocks = {frame.name: frame.block_key for frame in target.frames}
        resamples = {
            condition: resample_blocks([blocks[name] for name in accumulator.scan_names], accumulator.scan_counts)
            for condition, accumulator in accumulators.items()
        }
        scores = ModelScores(model.name, accumulators, resamples)
        stored = self._load_scores(model)
        is_modified = output_change is not None or not scores.has_equal_counts(stored)
        new_conditions = [] if is_modified else stored.list_missing_conditions(accumulators)
        new_accumulators = {condition: accumulators[condition] for condition in new_conditions}
        result_ids = target.save_results(
            lease, model.id, new_accumulators, RunInfo(segmenter.runs_on, progress.get_throughput())
        )
        if is_modified:
            lease.log("The predictions differ from the stored ones, so no result was saved.")
        self.warnings += warnings
        self._model_file_runs[model.id] = ModelFileRun(scores, is_modified)
        return {"model": model.name, "results": result_ids, "warnings": warnings}
