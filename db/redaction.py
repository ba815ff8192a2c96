"""Removes passwords from text that is stored in a log or shown to a user."""

import re

_SECRET_PARAMETER = re.compile(r"(\b(?:password|secret)=)[^&\s]+", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/:\s]*:)\S+@")


def redact_secrets(text: str) -> str:
    """Return `text` with `***` in place of passwords in URLs and of the values of `password=` and `secret=`.

    Lone surrogates are escaped and NUL characters are removed, since the databases reject them.
    """
    text = text.encode(errors="backslashreplace").decode().replace("\0", "")
    text = _URL_PASSWORD.sub(r"\1***@", text)
    return _SECRET_PARAMETER.sub(r"\1***", text)
