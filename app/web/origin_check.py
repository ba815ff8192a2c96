"""Classifies requests as direct from this machine, proxied, or from another site's page.

A browser sends the page's address in the Origin header and the requested address in Host. A page can forge neither.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web.server.starlette.starlette_app_utils import validate_xsrf_token
from streamlit.web.server.starlette.starlette_server_config import XSRF_COOKIE_NAME

from app.web.sign_in_config import LOOPBACK_HOSTS

_PROXY_HEADERS = ("X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Forwarded", "Via")
_UNKNOWN_HOST_MESSAGE = "Squall does not accept this host name. Use 127.0.0.1, or have the proxy set X-Forwarded-For."


def is_direct_loopback_request(headers: Mapping[str, str]) -> bool:
    """Return whether Origin is a loopback address equal to Host, with no proxy. Any port passes, for SSH tunnels."""
    origin = _parse_url(headers.get("Origin", ""))
    return origin.hostname in LOOPBACK_HOSTS and origin.netloc == headers.get("Host") and not _is_proxied(headers)


class OriginCheckMiddleware:
    """Rejects DNS rebinding and cross-site WebSockets.

    It replaces Streamlit's checks, which reject proxies and query a public service for this machine's address.
    """

    def __init__(self, app: ASGIApp, loopback_port: int | None, allowed_hosts: Collection[str]) -> None:
        """`loopback_port` is the server's port if it listens on loopback. Only `allowed_hosts` may be used with it."""
        self.app = app
        self.loopback_port = loopback_port
        self.allowed_hosts = allowed_hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self.app
        if scope["type"] == "http" and self._is_dns_rebinding(HTTPConnection(scope).headers):
            handler = PlainTextResponse(_UNKNOWN_HOST_MESSAGE, 403)
        elif scope["type"] == "websocket":
            connection = HTTPConnection(scope)
            host = connection.headers.get("Host", "")
            origin = _parse_url(connection.headers.get("Origin", f"//{host}")).netloc
            if self._is_dns_rebinding(connection.headers) or (origin != host and not _has_xsrf_token(connection)):
                handler = WebSocketClose(1008)
            elif origin != host:  # a proxy that sets no forwarding headers: add them
                MutableHeaders(scope=scope).update({"Host": origin, "X-Forwarded-Host": origin})
        await handler(scope, receive, send)

    def _is_dns_rebinding(self, headers: Mapping[str, str]) -> bool:
        """Return whether an unproxied request names the server's port on a host name outside `allowed_hosts`.

        A site that resolves its name to loopback must use the server's port, whereas a proxy has its own port.
        """
        host = headers.get("Host", "")
        hostname = _parse_url(f"//{host}").hostname or ""
        with suppress(ValueError):
            ip_address(hostname)
            return False
        uses_server_port = host.endswith(f":{self.loopback_port}")
        return uses_server_port and hostname not in self.allowed_hosts and not _is_proxied(headers)


def _has_xsrf_token(connection: HTTPConnection) -> bool:
    """Return whether a WebSocket request carries a token that matches its XSRF cookie.

    Streamlit's page sends the XSRF cookie as its second subprotocol. Another site cannot read that cookie.
    """
    subprotocols = [*connection.headers.get("Sec-WebSocket-Protocol", "").split(","), ""]
    return validate_xsrf_token(subprotocols[1].strip(), connection.cookies.get(XSRF_COOKIE_NAME))


def _is_proxied(headers: Mapping[str, str]) -> bool:
    return any(name in headers for name in _PROXY_HEADERS)


def _parse_url(url: str) -> SplitResult:
    """Return the components of `url`, all empty if it is malformed."""
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")
