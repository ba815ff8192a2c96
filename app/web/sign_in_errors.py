"""Displays why a sign-in failed. Streamlit only logs the reason, and redirects the visitor to the default page."""

import logging
from contextvars import ContextVar

from starlette.datastructures import Headers, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.web.server.starlette import starlette_auth_routes
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from engine.common.terminal import escape_single_line
from squall.home import redact_secrets

MAX_REASON_LENGTH = 300
_request_log_records: ContextVar[list[logging.LogRecord]] = ContextVar("request_log_records")


class SignInErrorMiddleware:
    """Replaces the response to a failed sign-in with an HTTP 400 that gives the reason."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        logging.getLogger(starlette_auth_routes.__name__).addFilter(_capture_warning)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].endswith(("/auth/login", "/oauth2callback")):
            await self.app(scope, receive, send)
            return
        messages: list[Message] = []
        records: list[logging.LogRecord] = []

        async def collect_message(message: Message) -> None:
            messages.append(message)

        _request_log_records.set(records)
        await self.app(scope, receive, collect_message)
        cookies = Headers(raw=messages[0]["headers"]).getlist("Set-Cookie")
        if reason := _find_failure_reason(QueryParams(scope["query_string"]), records, cookies):
            await _build_error_response(reason, cookies)(scope, receive, send)
            return
        for message in messages:
            await send(message)


def _capture_warning(record: logging.LogRecord) -> bool:
    """Logging filter that passes every record, and appends warnings and errors to the current request's list."""
    if record.levelno >= logging.WARNING:
        _request_log_records.get([]).append(record)
    return True


def _find_failure_reason(query: QueryParams, records: list[logging.LogRecord], cookies: list[str]) -> str | None:
    if "error" in query:
        return f"The provider returned {query['error']}. {query.get('error_description', '')}"
    if error := next((record.exc_info[1] for record in records if record.exc_info), None):
        return f"The request to the provider failed ({type(error).__name__}: {error})."
    # A provider redirects with no code after a sign-out, and a sign-in can succeed despite a warning.
    if "code" in query and not any(map(_is_sign_in_cookie, cookies)):
        return records[-1].getMessage() if records else "The provider did not return your identity."
    return None


def _is_sign_in_cookie(cookie: str) -> bool:
    return cookie.startswith(f"{USER_COOKIE_NAME}=") and "Max-Age=0" not in cookie


def _build_error_response(reason: str, cookies: list[str]) -> PlainTextResponse:
    """Return the status 400 response for a failed sign-in.

    The response is plain text, not HTML, since anyone can put a `reason` into a URL.
    """
    safe_reason = escape_single_line(redact_secrets(reason.strip()))[:MAX_REASON_LENGTH]
    text = f"Sign-in failed. {safe_reason}\n\nGo back to the dashboard to try again.\n"
    response = PlainTextResponse(text, 400, {"X-Content-Type-Options": "nosniff"})
    for cookie in cookies:  # they delete the failed attempt's cookies
        response.headers.append("Set-Cookie", cookie)
    return response
