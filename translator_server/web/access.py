"""Who may call which route.

A server with `api_keys` asks for a key. One without them trusts whoever can reach it. A browser
reaches it on behalf of any site that its user visits, so there each request has to pass two checks:

- Its `Host` is a name that no stranger can own. Otherwise a site could make its own name resolve to
  this server, and count as the server's own page.
- It comes from a program, the server's own page, a browser extension or one of `cors_origins`.

Admin routes need an admin key where any key is set, and otherwise a direct caller on this machine.
"""

import ipaddress
import logging
import re
from collections.abc import Sequence
from typing import Literal

from flask import Response, request

from translator_server.config.keys import Caller, Keyring
from translator_server.config.schema import Config
from translator_server.errors import ForbiddenError, UnauthorizedError

logger = logging.getLogger(__name__)

# probe:      Anyone may call the route, under any host name.
# open:       The caller needs no key, and another site may link to the route.
# link:       The same as "open", as the address holds a secret. But a wrong key is refused.
# read:       Where `api_keys` is set, the caller needs an API key or an admin key.
# languages:  The same as "read", unless `public_languages` opens the route.
# translate:  The same as "read", and the request counts against the limits.
# admin:      The caller needs an admin key or, on a server with no key, has to be on this machine.
Access = Literal["probe", "open", "link", "read", "languages", "translate", "admin"]
# Routes of these levels do work or change something. The others only read.
ACTING: tuple[Access, ...] = ("translate", "admin")
_PUBLIC: tuple[Access, ...] = ("probe", "open", "link")

# Nobody can register a public name under these domains.
_PRIVATE_DOMAINS = (".localhost", ".internal", ".local", ".svc")
# Matches an extension's origin, such as "chrome-extension://abc" and "safari-web-extension://abc".
_EXTENSION = re.compile(r"[a-z-]+-extension://")
# Matches the name of a header that proxies and CDNs add, such as "x-forwarded-for", "via" and
# "true-client-ip".
_PROXY_HEADER = re.compile(
    r"forwarded|(?:client|connecting|originating|real|remote|user)-?(?:ip|addr)"
    r"|^(?:via$|cdn-loop$|cf-|cloudfront-|tailscale-|x-azure-|x-envoy-|x-original-)"
)


def needs_key(level: Access, config: Config) -> bool:
    if level == "admin":
        return bool(config.admin_keys or config.api_keys)
    is_public = level in _PUBLIC or (level == "languages" and config.public_languages)
    return bool(config.api_keys) and not is_public


def check_site(level: Access, config: Config, has_key_header: bool) -> None:
    """Raise if the server has no `api_keys`, and another site may have sent the request."""
    if config.api_keys or level == "probe":
        return
    name = _host_name()
    if not (_is_private(name) or name in config.allowed_hosts):
        raise ForbiddenError(
            f"A server with no api_keys does not answer to the name {name[:100]!r}. Its operator "
            "can list it in allowed_hosts or TRANSLATOR_ALLOWED_HOSTS, or set api_keys."
        )
    # A plain link has no `Origin`.
    if level in _PUBLIC and "Origin" not in request.headers:
        return
    page = _calling_page()
    if page and not _is_welcome(page, config):
        raise ForbiddenError(
            "A server with no api_keys does not answer another site's page. Its operator can list "
            "the page's origin in cors_origins, or set api_keys."
        )
    # A request with a key header is no hidden page's: the browser would have sent `Origin`.
    if not page and level in ACTING and not has_key_header and _may_be_a_hidden_page():
        raise ForbiddenError(
            "Any site could make a browser send this GET. Send a POST, or use curl or the "
            "server's page."
        )


def authorize(level: Access, keyring: Keyring, offered: Sequence[str]) -> Caller:
    """Say who offers these keys. Raise unless that caller may use a route of this level."""
    known = [caller for caller in map(keyring.find, offered) if caller]
    if level == "admin":
        known = [caller for caller in known if caller.is_admin]
    if known:
        return known[0]
    config = keyring.config
    if level == "admin" and config.api_keys and not config.admin_keys:
        refusal = ForbiddenError if offered else UnauthorizedError
        raise refusal(
            "This route needs an admin key, and the server has none. Its operator can set "
            "admin_keys or TRANSLATOR_ADMIN_KEYS."
        )
    if needs_key(level, config) or (level == "link" and offered and config.api_keys):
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


def _host_name() -> str:
    """Return `Host` without its port. Only programs omit it, so a missing one is local."""
    host = request.headers.get("Host", "").lower()
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0].removesuffix(".") or "localhost"


def _is_private(name: str) -> bool:
    return "." not in name or name.endswith(_PRIVATE_DOMAINS) or _address(name) is not None


def _calling_page() -> str | None:
    """Return the origin of the page that sent the request, "null" if it hides that, or None."""
    headers = request.headers
    if address := headers.get("Origin") or headers.get("Referer"):
        return "/".join(address.lower().split("/")[:3])
    # Chromium marks a page's prefetch as if the user had typed its address.
    return "null" if _is_cross_site() or "Sec-Purpose" in headers else None


def _is_cross_site() -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and loopback addresses."""
    return request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")


def _may_be_a_hidden_page() -> bool:
    """Over plain HTTP, an `<img>` with no referrer shows only in the browser's user agent."""
    agent = request.headers.get("User-Agent", "")
    is_browser = agent.startswith("Mozilla/") and "PowerShell" not in agent
    return is_browser and request.method == "GET" and "Sec-Fetch-Site" not in request.headers


def _is_own(page: str, *other_hosts: str) -> bool:
    hosts = (request.headers.get("Host", "").lower(), *other_hosts)
    return page.partition("://")[2] in hosts and not _is_cross_site()


def _is_welcome(page: str, config: Config) -> bool:
    return (
        # A proxy may replace `Host`, so this header or `allowed_hosts` also marks our own page.
        request.headers.get("Sec-Fetch-Site") == "same-origin"
        or _is_own(page, *config.allowed_hosts)
        or _is_in_cors_origins(page, config)
        or _EXTENSION.match(page) is not None
    )


def _is_in_cors_origins(origin: str, config: Config) -> bool:
    return any(each.rstrip("/").lower() in ("*", origin.lower()) for each in config.cors_origins)


def is_proxied() -> bool:
    # A bare `proxy_pass` of nginx adds no header, but it speaks HTTP/1.0.
    return request.environ.get("SERVER_PROTOCOL") == "HTTP/1.0" or any(
        _PROXY_HEADER.search(header.lower()) for header, _ in request.headers
    )


def _is_direct_local_caller() -> bool:
    """A loopback address is not enough: a proxy or a web page may be calling for a stranger."""
    name, page = _host_name(), _calling_page()
    return (
        _is_loopback(request.remote_addr or "")
        and (name in ("localhost", "0.0.0.0") or _is_loopback(name))
        and (_is_own(page) if page else not _may_be_a_hidden_page())
        and not is_proxied()
    )


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text.removeprefix("::ffff:"))
    except ValueError:
        return None


def _is_loopback(text: str) -> bool:
    address = _address(text)
    return address is not None and address.is_loopback


def warn_if_open(config: Config, address: str) -> None:
    """`address` is the one that the server's socket is bound to."""
    if not config.api_keys and not _is_loopback(address):
        logger.warning(
            "The server listens on %s and has no API key, so whoever can reach it can translate, "
            "and read or delete its glossaries. Set api_keys or TRANSLATOR_API_KEYS.",
            address,
        )


def add_cors_headers(response: Response, config: Config) -> None:
    """Let the calling page read the reply, if `cors_origins` lists its origin."""
    if not config.cors_origins:
        return
    response.vary.add("Origin")
    origin = request.headers.get("Origin", "")
    if not origin or not _is_in_cors_origins(origin, config):
        return
    response.headers["Access-Control-Allow-Origin"] = "*" if "*" in config.cors_origins else origin
    response.headers["Access-Control-Expose-Headers"] = (
        "X-Request-Id, Retry-After, Content-Disposition, X-Translation-Warnings"
    )
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, PUT, PATCH, DELETE"
        # The wildcard does not cover Authorization.
        response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        response.headers["Access-Control-Max-Age"] = "600"
