"""Who may call which route: keys, the loopback rule for admin routes, and CORS."""

import ipaddress
import re
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from flask import Response, request

from translator_server.config.keys import Caller, Keyring
from translator_server.config.schema import Config
from translator_server.errors import ForbiddenError, UnauthorizedError

# open:       Anyone may call the route.
# link:       The same as "open", as the address holds a secret. But a wrong key is refused.
# read:       Where `api_keys` is set, the caller needs an API key or an admin key.
# languages:  The same as "read", unless `public_languages` opens the route.
# translate:  The same as "read", and the request counts against the limits.
# admin:      The caller needs an admin key or, where there is none, has to be on this machine.
Access = Literal["open", "link", "read", "languages", "translate", "admin"]
View = TypeVar("View", bound=Callable[..., object])

# Matches the name of a header that proxies and CDNs add, such as "x-forwarded-for", "via" and
# "true-client-ip".
_PROXY_HEADER = re.compile(
    r"forwarded|(?:client|connecting|originating|real|remote|user)-?(?:ip|addr)"
    r"|^(?:via$|cdn-loop$|cf-|cloudfront-|tailscale-|x-azure-|x-envoy-|x-original-)"
)


def access(level: Access) -> Callable[[View], View]:
    """Declare who may call a view."""

    def decorate(view: View) -> View:
        vars(view)["access"] = level
        return view

    return decorate


def access_of(view: Callable[..., object]) -> Access:
    """A view that declares nothing is an admin route, so that an oversight opens nothing."""
    return getattr(view, "access", "admin")


def needs_key(level: Access, config: Config) -> bool:
    if level == "admin":
        return bool(config.admin_keys)
    is_open = level in ("open", "link") or (level == "languages" and config.public_languages)
    return bool(config.api_keys) and not is_open


def authorize(level: Access, keyring: Keyring, offered: Sequence[str]) -> Caller:
    """Say who offers these keys. Raise unless that caller may use a route of this level."""
    known = [caller for caller in map(keyring.find, offered) if caller]
    if level == "admin":
        known = [caller for caller in known if caller.is_admin]
    if known:
        return known[0]
    if needs_key(level, keyring.config) or (
        level == "link" and offered and keyring.config.api_keys
    ):
        kind = "an admin key" if level == "admin" else "an API key"
        if not offered:
            raise UnauthorizedError(
                f"This route needs {kind}. Send 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
            )
        raise ForbiddenError(f"The key is not {kind} of this server. Ask its operator for one.")
    if level == "admin" and not _is_direct_local_caller():
        raise ForbiddenError(
            "Admin routes answer only a direct caller on this machine. For others, set "
            "admin_keys in the config or TRANSLATOR_ADMIN_KEYS, and send 'Authorization: "
            "Bearer KEY'."
        )
    return keyring.anonymous


def keys_in_headers(other_scheme: str | None) -> list[str]:
    """Return the keys in `X-API-Key`, and in `Authorization` under `Bearer` or the other scheme."""
    values = [request.headers.get("X-API-Key", "")]
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() in ("bearer", (other_scheme or "bearer").lower()):
        values.append(token)
    # WSGI reads a header as Latin-1, which is what Python's clients send. curl sends UTF-8.
    as_utf8 = [value.encode("latin-1", "replace").decode(errors="replace") for value in values]
    return [key.strip() for key in dict.fromkeys((*values, *as_utf8)) if key.strip()]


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
    is_proxied = any(_PROXY_HEADER.search(name.lower()) for name, _ in headers)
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
    response.headers["Access-Control-Expose-Headers"] = (
        "X-Request-Id, Retry-After, Content-Disposition, X-Translation-Warnings"
    )
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, PUT, PATCH, DELETE"
        # The wildcard does not cover Authorization.
        response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        response.headers["Access-Control-Max-Age"] = "600"
