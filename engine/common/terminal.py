"""Escaping of control characters, with which names, paths and logs could move the cursor or write the clipboard."""

import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

# C0 and C1 codes, line separators, bidirectional overrides, and surrogates (a file name's undecodable bytes).
_CONTROL_CHARACTER = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters other than newlines and tabs as JSON escapes, so JSON stays valid."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_single_line(text: str) -> str:
    """Return `text` with newlines and tabs escaped too, as for a table cell, where a newline would fake a row."""
    return escape_control_characters(text.replace("\n", "\\n").replace("\t", "\\t"))


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.rich_proxied_file = stream  # Rich writes its styles to this; Squall's consoles escape their own text

    def write(self, text: str) -> int:
        self._stream.write(escape_control_characters(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        """Always False, or libraries would colour their logs and the escaped colour codes would be visible."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def guard_terminal() -> None:
    """Escape control characters on stdout and stderr. Call this before any log handler stores either stream."""
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):  # Celery logs to __stderr__
        if (stream := getattr(sys, name)) and not isinstance(stream, _EscapingStream):
            setattr(sys, name, _EscapingStream(stream))
