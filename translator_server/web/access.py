"""Who may call which route: keys, the loopback rule for admin routes, and CORS."""

import hashlib
import hmac
import ipaddress
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from flask import Response, request

from translator_server.config.schema import Config
from translator_server.errors import ForbiddenError, UnauthorizedError

# open:       Anyone may call the route.
# read:       Where `api_keys` is set, the caller needs an API key or an admin key.
# languages:  The same as "read", unless `public_languages` opens the route.
# translate:  The same as "read", and the request counts against the limits.
# admin:      The caller needs an admin key or, where there is none, has to be on this machine.
Access = Literal["open", "read", "languages", "translate", "admin"]
View = TypeVar("View", bound=Callable[..., object])

# A header whose name starts with one of these shows that a proxy passed the request on.
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")


def access(level: Access) -> Callable[[View], View]:
    """Declare who may call a view."""

    def decorate(view: View) -> View:
        vars(view)["access"] = level
        return view

    return decorate


def access_of(view: Callable[..., object]) -> Access:
    """A view that declares nothing is an admin route, so that an oversight opens nothing."""
    return getattr(view, "access", "admin")


def accepted_keys(level: Access, config: Config) -> Sequence[str]:
    """Return the keys that open a route of this level, or none if the route asks for no key."""
    if level == "admin":
        return config.admin_keys
    is_open = level == "open" or (level == "languages" and config.public_languages)
    if is_open or not config.api_keys:
        return ()
    return config.api_keys + config.admin_keys


def authorize(level: Access, config: Config, find_key: Callable[[], str | None] | None) -> None:
    """Raise unless the caller may use a route of this level. `find_key` is the protocol's."""
    if keys := accepted_keys(level, config):
        key = find_key() if find_key else None
        _check_key(key or _key_in_headers(), keys, level)
    elif level == "admin" and not _is_direct_local_caller():
        raise ForbiddenError(
            "Admin routes answer only a direct caller on this machine. For others, set "
            "admin_keys in the config or TRANSLATOR_ADMIN_KEYS, and send 'Authorization: "
            "Bearer KEY'."
        )


def authorization_token(scheme: str) -> str | None:
    """Return the token of the Authorization header, if that names this scheme."""
    given_scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if given_scheme.lower() == scheme.lower() else None


def _key_in_headers() -> str | None:
    return request.headers.get("X-API-Key", "").strip() or authorization_token("Bearer")


def _check_key(key: str | None, keys: Sequence[str], level: Access) -> None:
    kind = "an admin key" if level == "admin" else "an API key"
    if not key:
        raise UnauthorizedError(
            f"This route needs {kind}. Send 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
        )
    # All digests have the same length and every key is compared, so the timing reveals nothing.
    matches = [hmac.compare_digest(_digest(key), _digest(known)) for known in keys]
    if not any(matches):
        raise ForbiddenError(f"The key is not {kind} of this server. Ask its operator for one.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def _is_direct_local_caller() -> bool:
    """A loopback address is not enough: a proxy or a web page may be calling for a stranger."""
    headers = request.headers
    host = headers.get("Host", "localhost")
    try:
        hostname = urlsplit(f"//{host}").hostname
        page_hosts = {
            urlsplit(headers[name]).netloc for name in ("Origin", "Referer") if name in headers
        }
    except ValueError:
        return False
    # A foreign site can make its own name resolve to this machine. `Host` then still has that name.
    names_this_machine = hostname in ("localhost", "0.0.0.0") or _is_loopback(hostname)
    is_proxied = any(name.lower().startswith(_PROXY_HEADERS) for name, _ in headers)
    fetch_site = headers.get("Sec-Fetch-Site", "none")
    is_same_origin = fetch_site in ("none", "same-origin") and page_hosts <= {host}
    return (
        _is_loopback(request.remote_addr)
        and names_this_machine
        and is_same_origin
        and not is_proxied
    )


def _is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address((address or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def add_cors_headers(response: Response, config: Config) -> None:
    """Let the calling page read the reply, if `cors_origins` lists its origin."""
    if not config.cors_origins:
        return
    response.vary.add("Origin")
    allowed = {origin.rstrip("/").lower() for origin in config.cors_origins}
    origin = request.headers.get("Origin", "")
    if not origin or not ("*" in allowed or origin.lower() in allowed):
        return
    response.headers["Access-Control-Allow-Origin"] = "*" if "*" in allowed else origin
    response.headers["Access-Control-Expose-Headers"] = "X-Request-Id, Retry-After"
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
        # The wildcard does not cover Authorization.
        response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        response.headers["Access-Control-Max-Age"] = "600"
