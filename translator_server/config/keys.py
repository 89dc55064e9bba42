"""From the config's keys to the callers that they stand for."""

import hashlib
from dataclasses import dataclass

from translator_server.config.schema import Config, NamedKey


@dataclass(frozen=True)
class Caller:
    """Who sent a request. Keys with the same name are one caller."""

    # Usage and glossaries belong to this. A plain key has a fingerprint, such as
    # "key-1a2b3c4d5e6f", and a caller with no key has "".
    name: str = ""
    # Only a name from the config goes into logs and metrics: a fingerprint would let their readers
    # test guesses of a weak key.
    is_named: bool = False
    is_admin: bool = False
    # Whether it may read server-wide counters. They would tell one team how long another's text
    # is, and whether it has been translated before.
    sees_activity: bool = True
    requests_per_minute: int | None = None
    characters_per_month: int | None = None

    def may_use(self, owner: str) -> bool:
        return self.is_admin or owner == self.name


# Whoever calls the Python API can read the store's file anyway.
OPERATOR = Caller(is_admin=True)


class Keyring:
    def __init__(self, config: Config) -> None:
        """Raise a `ValueError` if the keys contradict each other."""
        self.config = config
        default_rate = config.limits.requests_per_minute
        self.anonymous = Caller(requests_per_minute=default_rate)
        entries = config.api_keys + config.admin_keys
        named = _named_by_key([entry for entry in entries if isinstance(entry, NamedKey)])
        admin_keys = set(map(_key_of, config.admin_keys))
        names = {
            key: named[key].name if key in named else f"key-{digest(key).hex()[:12]}"
            for key in map(_key_of, entries)
        }
        has_one_name = len(set(names.values())) == 1
        # Only digests are compared, so the timing of a look-up reveals nothing about a key.
        self._callers: dict[bytes, Caller] = {}
        for key, name in names.items():
            entry = named.get(key)
            self._callers[digest(key)] = Caller(
                name=name,
                is_named=entry is not None,
                is_admin=key in admin_keys,
                sees_activity=key in admin_keys or has_one_name,
                requests_per_minute=(entry and entry.requests_per_minute) or default_rate,
                characters_per_month=entry.characters_per_month if entry else None,
            )
        self.by_name = {caller.name: caller for caller in self._callers.values()}
        # Whether one caller's load has to leave room for another's.
        self.has_teams = bool(named) and len(set(map(_key_of, config.api_keys))) > 1

    def find(self, key: str) -> Caller | None:
        return self._callers.get(digest(key))


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def _key_of(entry: str | NamedKey) -> str:
    return entry if isinstance(entry, str) else entry.key


def _named_by_key(entries: list[NamedKey]) -> dict[str, NamedKey]:
    by_key: dict[str, NamedKey] = {}
    limits_by_name: dict[str, tuple[int | None, int | None]] = {}
    for entry in entries:
        other = by_key.setdefault(entry.key, entry)
        if other.name != entry.name:
            raise ValueError(
                f"{other.name!r} and {entry.name!r} have the same key. Give each its own."
            )
        limits = entry.requests_per_minute, entry.characters_per_month
        if limits_by_name.setdefault(entry.name, limits) != limits:
            raise ValueError(
                f"the keys named {entry.name!r} have different limits. They share one rate and "
                "one quota, so give them the same."
            )
    return by_key
