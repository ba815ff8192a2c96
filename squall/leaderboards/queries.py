"""Reading boards and their results: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.board_entries import list_board_entries
from db.repositories.boards import get_boards_version, list_boards
from db.repositories.results import StoredResults
