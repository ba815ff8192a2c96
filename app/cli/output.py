"""Terminal output of the commands. Results go to stdout, and everything else to stderr."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from engine.common.terminal import escape_control_characters, escape_single_line
from squall.home import Home
from squall.reports.progress import format_progress
from squall.reports.table import Cell, format_cell
from squall.runs.queue import Job, get_unschedulable_reason, list_live_workers

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


class _EscapingConsole(Console):
    """Escapes control characters in text. Rich bypasses `guard_terminal`, so that its own styles still work."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(escape_control_characters(text), **options)


# Markup is off because names are user input.
stdout = _EscapingConsole(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = _EscapingConsole(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(value: Any) -> None:
    """Print `value` to stdout as indented JSON."""
    print(json.dumps(value, indent=2))


def print_json_or_text(json_value: Any, text: str, as_json: bool) -> None:
    """Print a command's result to stdout: `json_value` if `as_json`, and otherwise `text`."""
    if as_json:
        print_json(json_value)
    else:
        stdout.print(text)


def print_warnings(messages: Iterable[str | None]) -> None:
    """Print each message that is not None to stderr."""
    for message in filter(None, messages):
        stderr.print(f"Warning: {message}")


def confirm(question: str) -> bool:
    """Ask a yes/no question and return the answer. It is escaped here because input() bypasses `guard_terminal`."""
    return typer.confirm(escape_control_characters(question))


def print_rows(rows: Iterable[dict[str, Cell]]) -> None:
    """Print a table with the columns of the first row.

    Rich's Table is not used: it takes seconds for thousands of rows, and truncates numbers to fit the terminal.
    """
    rows = list(rows)
    if not rows:
        return
    columns = [_format_column(name, [row.get(name) for row in rows]) for name in rows[0]]
    header, *lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    stdout.print(header, style="bold")
    print("\N{BOX DRAWINGS LIGHT HORIZONTAL}" * cell_len(header), *lines, sep="\n")


@contextmanager
def show_job_progress() -> Iterator[Callable[[Job], None]]:
    """Show a progress bar, and yield the callback that updates it from a job."""
    with _show_progress_bar() as update_bar:
        yield lambda job: update_bar(f"{job.name}, {format_progress(job)}", job.done, job.total)


@contextmanager
def show_count_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, and yield the callback that updates it from a completed count and a total count."""
    with _show_progress_bar() as update_bar:
        yield lambda completed, total: update_bar(f"{label} {completed:,} of {total:,}", completed, total)


def warn_if_unschedulable(home: Home, job: Job) -> None:
    """Print the reason if no live worker can run the queued `job`."""
    if reason := get_unschedulable_reason(job, list_live_workers(home)):
        stderr.print(f"Run {job.id} waits. {reason}")


def _format_column(name: str, cells: list[Cell]) -> list[str]:
    """Return the heading and the cells, padded to one width. Text is left-aligned, and numbers are right-aligned."""
    texts = [escape_single_line(text) for text in (name, *map(format_cell, cells))]
    widths = list(map(cell_len, texts))
    column_width = max(widths)
    paddings = (" " * (column_width - width) for width in widths)
    is_left_aligned = isinstance(cells[0], str)
    return [
        text + padding if is_left_aligned else padding + text for text, padding in zip(texts, paddings, strict=True)
    ]


@contextmanager
def _show_progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    with Progress(
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        refresh_per_second=4,
        # Redirection would interpret colour codes in log lines, and send the bar's own through `guard_terminal`.
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task_id = bar.add_task("starting", total=None)

        def update_bar(description: str, completed: int, total: int) -> None:
            bar.update(task_id, description=escape_single_line(description), completed=completed, total=total)

        yield update_bar
