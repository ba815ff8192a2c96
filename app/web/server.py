"""The Streamlit server, with the settings that keep it private."""

import socket
import sys
from importlib import import_module
from pathlib import Path

from app.web.sign_in_config import LOOPBACK_HOSTS, get_sign_in_config_path, load_sign_in_config
from engine.common.errors import SquallError
from engine.common.startup import suspend_gc_for_imports
from engine.common.terminal import guard_terminal
from squall.home import Home
from squall.services import watch_parent

PRELOADED_MODULES = (
    *(f"app.web.{name}.page" for name in ("overview", "leaderboard", "inspect")),
    "pandas.io.formats.style",
    "workers.processes.broker",
)
STREAMLIT_OPTIONS: dict[str, object] = {
    "server.headless": True,
    "server.maxUploadSize": 200,
    "server.fileWatcherType": "none",
    "runner.postScriptGC": False,  # a full collection after every click
    "runner.magicEnabled": False,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # a table's own CSV would let a spreadsheet run a name such as =1+1
    "client.toolbarMode": "viewer",
    "logger.enableRich": False,  # its tracebacks would reach the terminal unescaped
    "logger.level": "warning",
    "logger.hideWelcomeMessage": True,  # to print it, Streamlit queries a public service for the external IP
    "theme.light.primaryColor": "#1f6fb2",
    "theme.light.dataframeHeaderTextColor": "#4a4d57",
    "theme.dark.dataframeHeaderTextColor": "#c9ccd3",
    "theme.dark.primaryColor": "#4c9fe0",
}


def check_port_available(host: str, port: int) -> None:
    """Raise SquallError if a server cannot listen on `host`:`port`."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise SquallError(f"Cannot listen on {host}:{port} ({reason}). Choose another port with --port.") from None


def serve_dashboard(home: Home, host: str, port: int) -> None:
    """Run the dashboard's server until the process is stopped."""
    with suspend_gc_for_imports():  # at start-up, so that the first request does not wait for them
        import streamlit as st
        from starlette.middleware import Middleware

        from app.viewer.player import SWEEPS_ROUTE
        from app.web.origin_check import OriginCheckMiddleware
        from app.web.sign_in_errors import SignInErrorMiddleware

        for module in PRELOADED_MODULES:
            import_module(module)

    sign_in_config = load_sign_in_config(home)
    public_hosts = [str(sign_in_config.auth.redirect_uri.host)] if sign_in_config else []
    origin_check = Middleware(
        OriginCheckMiddleware,
        loopback_port=port if host in LOOPBACK_HOSTS else None,
        allowed_hosts=[*LOOPBACK_HOSTS, *public_hosts],
    )
    app = st.App(
        Path(__file__).with_name("dashboard.py"),
        routes=[SWEEPS_ROUTE],
        middleware=[origin_check, Middleware(SignInErrorMiddleware)],
    )
    app.run(
        config=STREAMLIT_OPTIONS
        | {"server.address": host, "server.port": port, "secrets.files": [str(get_sign_in_config_path(home))]}
    )


if __name__ == "__main__":
    guard_terminal()
    watch_parent()
    serve_dashboard(Home(), sys.argv[1], int(sys.argv[2]))
