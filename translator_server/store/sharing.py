"""Which glossaries and memories an admin has opened to every key, to use and not to change."""

from typing import TYPE_CHECKING

from translator_server.errors import ForbiddenError

if TYPE_CHECKING:
    from sqlite3 import Connection

# This is SQL, for a row of `glossaries` or of `memories`.
IS_SHARED = "id IN (SELECT id FROM shared)"


def set_shared(connection: "Connection", item_id: str, is_shared: bool) -> None:
    connection.execute("DELETE FROM shared WHERE id = ?", [item_id])
    if is_shared:
        connection.execute("INSERT INTO shared VALUES (?)", [item_id])


def read_only(noun: str) -> ForbiddenError:
    return ForbiddenError(
        f"This {noun} is shared for use. Only its owner or an admin can change it."
    )
