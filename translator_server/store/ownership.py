"""Who may use and change a glossary or a memory.

Each belongs to the name that made it. An admin may open it to every key, to use and not to change.
To any other caller it does not exist.
"""

from dataclasses import dataclass
from sqlite3 import Connection

from translator_server.config.keys import Caller
from translator_server.errors import ForbiddenError, QuotaExceededError

# These two are SQL, for a row of `glossaries` or of `memories`. The first gives `Owned`'s fields.
# The second takes a caller's `is_admin` and `name`.
COLUMNS = "id, owner, name, created, id IN (SELECT id FROM shared) AS is_shared"
IS_VISIBLE = "(? OR owner = ? OR is_shared)"


@dataclass(frozen=True)
class Owned:
    id: str
    owner: str
    name: str
    # Such as "2026-12-01T09:30:00.000Z".
    created: str
    is_shared: bool

    def is_visible_to(self, caller: Caller) -> bool:
        return self.is_shared or caller.may_use(self.owner)

    def check_change(self, caller: Caller) -> None:
        if not caller.may_use(self.owner):
            raise ForbiddenError(
                "This is shared for use. Only its owner or an admin can change it."
            )


def set_shared(connection: Connection, owned_id: str, is_shared: bool) -> None:
    connection.execute("DELETE FROM shared WHERE id = ?", [owned_id])
    if is_shared:
        connection.execute("INSERT INTO shared VALUES (?)", [owned_id])


def no_room(max_count: int, plural: str, max_bytes: int) -> QuotaExceededError:
    return QuotaExceededError(
        f"A key may store {max_count} {plural}, of {max_bytes} bytes together. "
        "Delete one that is no longer used."
    )
