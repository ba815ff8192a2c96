"""Files in the artifact store that the database does not know. Only the user decides to delete them."""

from db.garbage import list_foreign_markers, list_unknown_keys
from db.home import Home
from engine.common.errors import SquallError


def list_unknown_files(home: Home) -> list[str]:
    """Return the keys of the unknown files. Raises SquallError if the store belongs to another database."""
    return list_unknown_keys(home)


def delete_unknown_files(home: Home) -> list[str]:
    """Delete the unknown files and return their keys. Raises SquallError if another database uses the store."""
    keys = list_unknown_keys(home)
    if keys and (marker_keys := list_foreign_markers(home)):
        raise SquallError(
            f"No file was deleted, since another database has used the store at SQUALL_ARTIFACTS_URL and may need "
            f"them. If it no longer exists, delete {', '.join(marker_keys)} from the store and try again."
        )
    for key in keys:
        home.artifacts.files.delete(key)
        home.artifacts.remove(key)  # its record, if an interrupted import left one
    return keys
