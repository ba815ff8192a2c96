"""The `up`, `web`, `worker` and `doctor` commands, which run and check the dashboard and the workers."""

import socket
import sys
import threading
import time
import webbrowser
from itertools import chain
from typing import Annotated

import typer

from app.cli.output import AsJson, print_json, stderr, stdout
from app.web.server import check_port_available, serve_dashboard
from app.web.sign_in_config import LOOPBACK_HOSTS, load_sign_in_config
from engine.common.errors import SquallError
from engine.common.text import format_count
from squall import storage
from squall.home import Home
from squall.runs.demo import queue_demo
from squall.services import iterate_worker_commands, supervise_processes

PORT_POLL_SECONDS = 0.2

cli = typer.Typer()
Port = Annotated[
    int, typer.Option(envvar="PORT", show_envvar=False, min=1, max=65535, help="The dashboard's port; also $PORT.")
]


@cli.command()
def up(
    port: Port = 8501,
    demo: Annotated[
        bool, typer.Option("--demo", help="In an empty home, train three methods on simulated streets.")
    ] = False,
    browser: Annotated[bool, typer.Option(help="Open the dashboard, when run from a terminal.")] = True,
) -> None:
    """Run the dashboard and its workers. Ctrl-C stops them all."""
    home = Home()
    host = LOOPBACK_HOSTS[0]
    _prepare_dashboard(home, host, port, open_browser=browser and sys.stdin.isatty())
    if demo and queue_demo(home):
        stderr.print("Queued the demo: three methods on simulated streets. The overview fills as they finish.")
    elif demo:
        stderr.print(
            "This home has runs already, so the demo is not queued. To see it, set SQUALL_HOME to a new directory."
        )
    supervise_processes(home, chain([("app.web.server", host, str(port))], iterate_worker_commands(home)))


@cli.command()
def web(
    host: Annotated[
        str, typer.Option(help="On any address but loopback, the dashboard is read-only without sign-in.")
    ] = LOOPBACK_HOSTS[0],
    port: Port = 8501,
) -> None:
    """Run the dashboard alone."""
    home = Home()
    _prepare_dashboard(home, host, port, open_browser=False)
    serve_dashboard(home, host, port)


@cli.command()
def worker() -> None:
    """Run workers alone: one for each GPU, or one on the CPU, and one for uploaded scans."""
    home = Home()
    home.open()
    stderr.print(f"Waiting for jobs. State is in {home.directory}.")
    supervise_processes(home, iterate_worker_commands(home))


@cli.command()
def doctor(
    delete_unknown_files: Annotated[
        bool, typer.Option("--delete-unknown-files", help="First delete the unknown files that doctor lists.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check each part of the set-up, and show how to fix any that is broken."""
    from app.cli.doctor import run_checks

    if delete_unknown_files:
        stderr.print(f"Deleted {format_count(len(storage.delete_unknown_files(Home())), 'unknown file')}.")
    results = []
    for result in run_checks():
        results.append(result)
        if not as_json:  # printed as each check ends, since some take seconds
            stdout.print(f"{result.state:8}{result.part:11}{result.detail}")
            for key in result.files:
                stdout.print(f"{'':19}{key}")
    if as_json:
        print_json([result._asdict() for result in results])
    if broken_parts := [result.part for result in results if result.state == "broken"]:
        raise SquallError(f"Broken: {', '.join(broken_parts)}.")


def _prepare_dashboard(home: Home, host: str, port: int, open_browser: bool) -> None:
    """Validate the port, the sign-in file and the home, and start the thread that prints the dashboard's URL."""
    check_port_available(host, port)
    load_sign_in_config(home)
    home.open()
    threading.Thread(target=_print_url_when_listening, args=(home, host, port, open_browser), daemon=True).start()


def _print_url_when_listening(home: Home, host: str, port: int, open_browser: bool) -> None:
    while True:
        try:
            socket.create_connection((host, port)).close()
            break
        except OSError:
            time.sleep(PORT_POLL_SECONDS)
    url_host = f"[{host}]" if ":" in host else host  # an IPv6 address needs brackets
    url = f"http://{url_host}:{port}"
    stderr.print(f"Squall is at {url}. State is in {home.directory}.")
    if open_browser:
        webbrowser.open(url)
