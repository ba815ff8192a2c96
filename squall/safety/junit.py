"""The gate with a JUnit XML report, which has one test case for each rule and condition."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from db.home import Home
from engine.common.errors import SquallError
from squall.outputs import write_output
from squall.safety.gate import GateRequest, Verdict, run_gate
from workers.processes.submit import ProgressContextFactory

_STATUS_TAGS = {True: "system-out", False: "failure", None: "skipped"}


class _TestCase(NamedTuple):
    name: str
    tag: str  # of its child element
    message: str


def run_gate_with_junit(
    home: Home, request: GateRequest, watch_progress: ProgressContextFactory, junit_path: Path | None
) -> Verdict:
    """Return the verdict of `run_gate`, and write it to `junit_path` unless that is None.

    An error is written too before it propagates, so that an earlier report never stands for this run.
    """
    if junit_path is None:
        return run_gate(home, request, watch_progress)
    junit_path = junit_path.expanduser()
    if junit_path.suffix.lower() != ".xml" or junit_path.is_dir():
        raise SquallError(f"--junit must name a file that ends in .xml, and not {junit_path}.")
    # Written first, so that an unwritable path fails before the scoring and a killed process leaves an error.
    _write_report(home, junit_path, request, [_TestCase("compare", "error", "The comparison did not finish.")])
    try:
        verdict = run_gate(home, request, watch_progress)
    except SquallError as error:
        _write_report(home, junit_path, request, [_TestCase("compare", "error", str(error).partition("\n")[0])])
        raise
    _write_report(home, junit_path, request, _build_test_cases(verdict))
    return verdict


def _build_test_cases(verdict: Verdict) -> list[_TestCase]:
    cases = [
        _TestCase(f"{result.rule.title} ({result.rule.source})", _STATUS_TAGS[result.passed], str(result))
        for result in verdict.results
    ]
    cases += [
        _TestCase(f"at least one rule is judged ({source})", "failure", f"Every rule of {source} was skipped.")
        for source in verdict.unjudged_sources
    ]
    return cases or [_TestCase("compare", "skipped", "None of --fail-below, --fail-on-falls and --rules was given.")]


def _write_report(home: Home, path: Path, request: GateRequest, cases: list[_TestCase]) -> None:
    tags = [case.tag for case in cases]
    counts = {"tests": len(tags), "failures": tags.count("failure"), "errors": tags.count("error")}
    attributes = {name: str(count) for name, count in (counts | {"skipped": tags.count("skipped")}).items()}
    suite_name = _remove_control_characters(f"{request.candidate} against {request.baseline} on {request.target}")
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes, name=suite_name)
    for index, case in enumerate(cases):
        # CI servers merge test cases that have the same name.
        occurrence = [earlier.name for earlier in cases[: index + 1]].count(case.name)
        name = _remove_control_characters(case.name + (f" #{occurrence}" if occurrence > 1 else ""))
        element = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=name)
        detail = ElementTree.SubElement(element, case.tag)
        detail.text = _remove_control_characters(case.message)
        if case.tag != _STATUS_TAGS[True]:
            detail.set("message", detail.text)
    ElementTree.indent(root)
    write_output(home, path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _remove_control_characters(text: str) -> str:
    """Return the printable characters of `text`. XML 1.0 forbids control characters; ElementTree does not check."""
    return "".join(filter(str.isprintable, text))
