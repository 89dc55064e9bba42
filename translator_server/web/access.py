"""Who may call what: keys, the loopback rule for admin routes, and CORS."""

import hashlib
import hmac
import ipaddress
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from flask import Response, request

from translator_server.config.schema import Config
from translator_server.errors import ForbiddenError, UnauthorizedError

# "read" and "translate" take either kind of key; "translate" also counts against the limits.
# "languages" is "read", unless `public_languages` opens it.
Access = Literal["open", "languages", "read", "translate", "admin"]
View = TypeVar("View", bound=Callable[..., object])

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")


def access(level: Access) -> Callable[[View], View]:
    """Marks a view. One that is not marked counts as an admin route."""

    def mark(view: View) -> View:
        vars(view)["access"] = level
        return view

    return mark


def header_key() -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else None
    return request.headers.get("X-API-Key", "").strip() or bearer


def authorize(level: Access, config: Config, find_key: Callable[[], str | None]) -> None:
    if level == "open" or (level == "languages" and config.public_languages):
        return
    if level == "admin" and not config.admin_keys:
        if not _is_direct_loopback():
            raise ForbiddenError(
                "Admin routes answer only a direct caller on this machine. For others, set "
                "admin_keys in the config or TRANSLATOR_ADMIN_KEYS, and send 'Authorization: "
                "Bearer KEY'."
            )
    elif level == "admin":
        _require(find_key(), config.admin_keys, "an admin key")
    elif config.api_keys:
        _require(find_key(), config.api_keys + config.admin_keys, "an API key")


def _require(key: str | None, keys: Sequence[str], kind: str) -> None:
    if not key:
        raise UnauthorizedError(
            f"This route needs {kind}. Send 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
        )
    # Digests have one length and every key is tried, so the time taken tells nothing.
    if not sum(hmac.compare_digest(_digest(key), _digest(known)) for known in keys):
        raise ForbiddenError(f"The key is not {kind} of this server. Ask its operator for one.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def _is_direct_loopback() -> bool:
    """A proxy or a web page can call from this machine on a stranger's behalf."""
    headers = request.headers
    host = headers.get("Host", "localhost")
    try:
        pages = [
            urlsplit(headers[name]).netloc for name in ("Origin", "Referer") if name in headers
        ]
        hostname = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return (
        _is_loopback(request.remote_addr)
        and (hostname in ("localhost", "0.0.0.0") or _is_loopback(hostname))
        and not any(name.lower().startswith(_PROXY_HEADERS) for name, _ in headers)
        and headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        and all(page == host for page in pages)
    )


def _is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address((address or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def allow_origin(response: Response, config: Config) -> None:
    if not config.cors_origins:
        return
    response.vary.add("Origin")
    allowed = {origin.rstrip("/").lower() for origin in config.cors_origins}
    origin = request.headers.get("Origin", "")
    if not origin or not allowed & {"*", origin.lower()}:
        return
    response.headers["Access-Control-Allow-Origin"] = "*" if "*" in allowed else origin
    response.headers["Access-Control-Expose-Headers"] = "X-Request-Id, Retry-After"
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
        # The wildcard does not cover Authorization.
        response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        response.headers["Access-Control-Max-Age"] = "600"
