"""The list of job kinds, and the look-up of a spec's definition."""

from typing import Annotated, Any, Union

from pydantic import Field, TypeAdapter, ValidationError

from workers.job_definition import JobDefinition, JobSpec, Requirements
from workers.jobs import (
    add_model,
    check_dataset,
    evaluate,
    figure,
    import_model,
    limit,
    predict,
    score,
    segment,
    steal_shards,
    train,
    triage,
    unreadable,
    view,
)

DEFINITIONS: tuple[JobDefinition[Any], ...] = (
    add_model.DEFINITION,
    check_dataset.DEFINITION,
    evaluate.DEFINITION,
    figure.DEFINITION,
    import_model.DEFINITION,
    limit.DEFINITION,
    predict.DEFINITION,
    score.DEFINITION,
    segment.DEFINITION,
    steal_shards.DEFINITION,
    train.DEFINITION,
    triage.DEFINITION,
    unreadable.DEFINITION,
    view.DEFINITION,
)

DEFINITIONS_BY_KIND = {definition.kind: definition for definition in DEFINITIONS}
_SPEC_UNION: Any = Union[*(definition.spec_type for definition in DEFINITIONS)]
SPEC_ADAPTER: TypeAdapter[JobSpec] = TypeAdapter(Annotated[_SPEC_UNION, Field(discriminator="kind")])


def get_definition(spec: JobSpec) -> JobDefinition[Any]:
    """Return the definition of the kind of `spec`."""
    return DEFINITIONS_BY_KIND[spec.kind]


def get_requirements(spec: JobSpec) -> Requirements:
    """Return what a job with `spec` needs."""
    return get_definition(spec).get_requirements(spec)


def parse_spec(spec_json: str) -> JobSpec:
    """Return the spec that `spec_json` encodes, or an UnreadableSpec if it is invalid."""
    try:
        return SPEC_ADAPTER.validate_json(spec_json)
    except ValidationError:
        return unreadable.UnreadableSpec()
