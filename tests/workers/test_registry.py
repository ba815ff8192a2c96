"""The registry of job kinds."""

import inspect
import pkgutil

import pytest

from workers import jobs
from workers.jobs.registry import DEFINITIONS, DEFINITIONS_BY_KIND, parse_spec
from workers.jobs.unreadable import UnreadableSpec
from workers.processes.prespawn import PRESPAWN_COMMANDS


def test_registry_lists_every_job_module_under_distinct_kind():
    module_names = {module.name for module in pkgutil.iter_modules(jobs.__path__, "workers.jobs.")}
    registered_names = {definition.spec_type.__module__ for definition in DEFINITIONS_BY_KIND.values()}
    assert registered_names == module_names - {"workers.jobs.registry"}


@pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda definition: definition.kind)
def test_runner_path_resolves_to_function_of_lease_job_and_spec(definition):
    runner = pkgutil.resolve_name(definition.runner_path)
    assert inspect.signature(runner).bind("lease", "job", "spec")


def test_prespawn_commands_are_job_kinds():
    assert set(PRESPAWN_COMMANDS) <= set(DEFINITIONS_BY_KIND)


@pytest.mark.parametrize("spec_json", ["{", "null", '{"kind": "unknown"}', '{"kind": "evaluate"}'])
def test_parse_spec_returns_placeholder_for_invalid_json(spec_json):
    assert parse_spec(spec_json) == UnreadableSpec()
