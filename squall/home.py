"""Re-exports Home and the formatting of errors for `app`, which may import neither `db` nor `workers`."""

# ruff: noqa: F401

from db.home import Home
from db.redaction import redact_secrets
from workers.errors import format_expected_error
