"""Escapes users' text for Markdown and LaTeX."""

import re

_LATEX_COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "\N{DAGGER}": "dag",
}
_LATEX_ESCAPES = {
    **{char: f"\\{command}{{}}" for char, command in _LATEX_COMMANDS.items()},
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # At the start of a table row, these would be read as arguments of the preceding line break.
    **{char: f"{{{char}}}" for char in "[*"},
}


def escape_markdown(text: str) -> str:
    """Return `text` with markup, bare links, and Streamlit's :emoji: and :color[] forms escaped, and nothing else."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//|\S*:)|(?<=www)\.|^[-+]", r"\\\g<0>", text, flags=re.IGNORECASE)


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally."""
    return text.translate(str.maketrans(_LATEX_ESCAPES))
