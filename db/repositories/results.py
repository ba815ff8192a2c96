"""Reads results: for each model, board and condition, the TP, FP and FN of every class."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json
from sqlalchemy import Column, Select, Text, cast, select

from db.artifacts import ArtifactStore
from db.home import Home
from db.schema import boards, class_counts, jobs, resamples, results
from db.sql import fetch_raw_rows
from engine.classes import ClassSet
from engine.ranking.result import Result
from engine.scoring.bootstrap import Resampled
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import Damage
from engine.weather.condition import Condition

FETCH_THREAD_COUNT = 8  # the artifact store may be remote
_DAMAGE_JSON = cast(results.c.damage, Text)  # as text, since only some drivers would parse it
_MAX_IDS_PER_QUERY = 10_000  # databases limit a query's parameters


class ResultSummary(NamedTuple):
    """A result's mIoU, without its class counts. The fields are column names."""

    id: int
    model_id: int
    board_id: int
    condition: Condition
    miou: float | None


class Provenance(NamedTuple):
    """The run, code version and runtime that produced a result."""

    job_id: int | None
    finished_at: float | None
    code_version: str
    runtime: str


@dataclass(frozen=True)
class StoredResults:
    """The `ResultReader` for a home's database and artifact store."""

    home: Home

    def get_results(self, ids: Iterable[int]) -> list[Result]:
        """Return the results `ids` in that order, omitting those that have been deleted."""
        ids = list(ids)
        counts_by_id = self._read_class_counts(ids)
        leading_fields = results.c["id", "model_id", "board_id", "scans", "arrays", "runtime", "scans_per_second"]
        query = select(*leading_fields, results.c.condition, _DAMAGE_JSON, cast(boards.c.classes, Text)).join(boards)
        results_by_id = {}
        for *values, condition, damage_json, classes_json in self._fetch_rows(query, results.c.id, ids):
            result_id = values[0]
            if result_id in counts_by_id:
                values += Condition(condition), _parse_damage(damage_json), _parse_classes(classes_json)
                results_by_id[result_id] = Result(*values, counts_by_id[result_id])  # type: ignore[call-arg]
        return [results_by_id[result_id] for result_id in ids if result_id in results_by_id]

    def get_summaries(self, ids: list[int]) -> dict[int, ResultSummary]:
        """Return a summary of each existing result, by id. It reads no class counts, so 20 times fewer rows."""
        rows = self._fetch_rows(select(*results.c[ResultSummary._fields]), results.c.id, ids)
        return {
            result_id: ResultSummary(result_id, model_id, board_id, Condition(condition), miou)
            for result_id, model_id, board_id, condition, miou in rows
        }

    def get_damage(self, ids: list[int]) -> dict[int, Damage]:
        """Return the weather damage of each result that has any, by id."""
        rows = self._fetch_rows(select(results.c.id, _DAMAGE_JSON), results.c.id, ids)
        return {result_id: damage for result_id, damage_json in rows if (damage := _parse_damage(damage_json))}

    def get_bootstrap_samples(self, ids: list[int]) -> list[Resampled]:
        """Return the bootstrap samples of the existing results among `ids`, in no particular order."""
        rows = self._fetch_rows(select(resamples), resamples.c.result_id, ids)
        return [Resampled(block_count, np.frombuffer(deviations, "<f2")) for _, block_count, deviations in rows]

    def load_accumulators(self, results: list[Result], by_scan: bool = False) -> list[ConfusionAccumulator]:
        """Return each result's counts, per scan if `by_scan`. Raises SquallError if a file is missing or damaged."""
        load = partial(_load_scan_counts if by_scan else _load_total_counts, self.home.artifacts)
        with ThreadPoolExecutor(FETCH_THREAD_COUNT) as pool:
            return list(pool.map(lambda result: load(result.artifact_key, result.classes), results))

    def _read_class_counts(self, ids: list[int]) -> dict[int, np.ndarray]:
        """Return a (class, [TP, FP, FN]) array by result id."""
        values = chain.from_iterable(self._fetch_rows(select(class_counts), class_counts.c.result_id, ids))
        rows = np.fromiter(values, int).reshape(-1, 5)  # result_id, class_id, tp, fp, fn
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        start_indices = np.flatnonzero(rows[:, 1] == 0)
        return {int(result_rows[0, 0]): result_rows[:, 2:] for result_rows in np.split(rows, start_indices)[1:]}

    def _fetch_rows(self, query: Select, id_column: Column, ids: list[int]) -> Iterator[tuple[Any, ...]]:
        for id_batch in batched(ids, _MAX_IDS_PER_QUERY, strict=False):
            with self.home.transaction() as connection:
                rows = fetch_raw_rows(connection, query.where(id_column.in_(id_batch)))
            yield from rows


def list_model_results(home: Home, model_id: int) -> list[Result]:
    """Return the model's current results, oldest first."""
    with home.transaction() as connection:
        ids = connection.scalars(select(results.c.id).filter_by(model_id=model_id, current=True).order_by("id")).all()
    return StoredResults(home).get_results(ids)


def get_model_result_ids(home: Home, model_id: int) -> set[int]:
    """Return the ids of all of the model's results, including those that a later run replaced."""
    with home.transaction() as connection:
        return set(connection.scalars(select(results.c.id).filter_by(model_id=model_id)))


def get_run_result_ids(home: Home, job_id: int) -> set[int]:
    """Return the ids of the results that run `job_id` stored."""
    with home.transaction() as connection:
        return set(connection.scalars(select(results.c.id).filter_by(job_id=job_id)))


def list_conditions_from_other_runs(home: Home, reference_id: int, result_ids: Iterable[int]) -> list[Condition]:
    """Return the conditions of the results in `result_ids` that the run of the result `reference_id` did not make."""
    reference = results.alias()
    reference_job_id = select(reference.c.job_id).where(reference.c.id == reference_id).scalar_subquery()
    query = select(results.c.condition).where(
        results.c.id.in_(list(result_ids)), results.c.job_id.is_distinct_from(reference_job_id)
    )
    with home.transaction() as connection:
        return list(map(Condition, connection.scalars(query.order_by(results.c.id))))


def list_result_provenance(home: Home, ids: list[int]) -> list[Provenance]:
    """Return the distinct provenances of the results `ids`, ordered by run."""
    query = select(results.c.job_id, jobs.c.finished_at, *results.c["code_version", "runtime"]).outerjoin(jobs)
    with home.transaction() as connection:
        rows = connection.execute(query.where(results.c.id.in_(ids)).distinct().order_by(results.c.job_id))
        return [Provenance(*row) for row in rows]


def find_prediction_directory(
    home: Home, model_id: int, fingerprints: set[str], label_map: str, condition: Condition
) -> str | None:
    """Return the artifact directory with the model's current predictions for one of `fingerprints`, or None."""
    query = select(results.c.predictions).filter_by(model_id=model_id, condition=condition, current=True).join(boards)
    with home.transaction() as connection:
        return connection.scalar(
            query.where(boards.c.fingerprint.in_(fingerprints), boards.c.label_map == label_map).limit(1)
        )


def _parse_damage(text: str | None) -> Damage | None:
    values = text and from_json(text)
    return Damage.from_dict(values) if values else None


@lru_cache(16)
def _parse_classes(text: str) -> ClassSet:
    return ClassSet.deserialize(from_json(text))


@lru_cache(4)
def _load_scan_counts(artifacts: ArtifactStore, key: str, classes: ClassSet) -> ConfusionAccumulator:
    return ConfusionAccumulator.from_bytes(artifacts.read(key), classes)


@lru_cache(2000)
def _load_total_counts(artifacts: ArtifactStore, key: str, classes: ClassSet) -> ConfusionAccumulator:
    return ConfusionAccumulator.from_bytes(artifacts.read(key), classes, include_scan_counts=False)
