"""Our own route that says what a caller has used this month, and what it may use."""

from flask import Response, jsonify
from typing_extensions import NotRequired

from translator_server.config.keys import Caller
from translator_server.store.usage import Tally
from translator_server.web import context
from translator_server.web.protocols import opennmt
from translator_server.web.wire_protocol import Reply

protocol = opennmt.protocol.extension(has_legacy_status=False)


class KeyUsage(Reply):
    """A limit is null where there is none, and so is the name of a caller with no key."""

    name: str | None
    characters: int
    requests: int
    characters_per_month: int | None
    requests_per_minute: int | None


class MonthUsage(KeyUsage):
    """An admin key also gets `keys`. There is a `warning` while usage cannot be saved."""

    month: str
    resets_at: str
    keys: NotRequired[list[KeyUsage]]
    warning: NotRequired[str]


@protocol.route("GET /usage", "read", reply=MonthUsage)
def usage() -> Response:
    """The caller's usage and limits; with an admin key, every key's."""
    ledger = context.server().store.usage
    keyring = context.service().keyring
    caller = context.caller()
    month = ledger.month()
    totals = ledger.totals(month)

    def usage_of(each: Caller) -> KeyUsage:
        tally = totals.get(each.name, Tally())
        return {
            "name": each.name or None,
            "characters": tally.characters,
            "requests": tally.requests,
            "characters_per_month": each.characters_per_month,
            "requests_per_minute": each.requests_per_minute,
        }

    reply: dict[str, object] = {
        **usage_of(caller),
        "month": month.name,
        "resets_at": f"{month.end:%Y-%m-%dT%H:%M:%SZ}",
    }
    if caller.is_admin:
        # A key that has left the config is listed until the month ends.
        callers = {name: Caller(name) if name else keyring.anonymous for name in totals}
        callers |= keyring.by_name
        reply["keys"] = [usage_of(callers[name]) for name in sorted(callers)]
    if ledger.failure:
        reply["warning"] = f"Usage is counted, but a restart would lose it. {ledger.failure}"
    return jsonify(reply)
