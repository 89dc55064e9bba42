"""Starting a Ray cluster or finding one. Ray is not imported here: it does not survive a fork."""

import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec

from translator_server.child import Child, ChildDiedError
from translator_server.cluster import node
from translator_server.errors import ConfigError, missing_extra
from translator_server.models.base import Backend

_PROBE_SECONDS = 45


@contextmanager
def ray_backend(address: str) -> Iterator[Callable[[], Backend]]:
    """Give the worker process a function that joins Ray. 'local' runs a cluster meanwhile."""
    if not (find_spec("ray") and find_spec("starlette")):
        raise missing_extra("--ray", "ray")
    with ExitStack() as stack:
        if address == "local":
            os.environ.update(local_environment())
            address = stack.enter_context(local_node())
        else:
            _probe(address)
        yield partial(_join, address)


def local_environment() -> dict[str, str]:
    """The variables that a cluster on loopback shares with those who join it."""
    return {
        # Despite its name, this is what keeps Ray from swapping 127.0.0.1 for a public address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Whoever reaches a cluster can run code on it, and other users reach loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def local_node(cpus: int = 0, head: str = "") -> Iterator[str]:
    """Run a node on loopback, and give its cluster's address. With `cpus` 0, it has every core."""
    owner = os.getpid()
    child = Child()
    try:
        try:
            address = child.call(partial(node.start, cpus, head))
        except (ChildDiedError, OSError, RuntimeError) as error:
            raise ConfigError(f"Ray did not start: {error}") from None
        yield address
    finally:
        # A forked worker that fails to boot leaves through here too.
        if os.getpid() == owner:
            with closing(child), suppress(ChildDiedError, RuntimeError):
                child.call(node.stop)


def _probe(address: str) -> None:
    """Try the address in a child: Ray retries a wrong one for minutes, or ends the process."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"--ray takes 'local' or the head node's HOST:PORT, not {address!r}.")
    gives_up = time.monotonic() + _PROBE_SECONDS

    def check() -> None:
        if time.monotonic() > gives_up:
            raise TimeoutError(f"no cluster answered in {_PROBE_SECONDS} s")

    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with closing(Child()) as child:
            child.call(partial(node.probe, address), check)
    except (OSError, UnicodeError, ChildDiedError) as error:
        reason = "Ray ended its process" if isinstance(error, ChildDiedError) else str(error)
        raise ConfigError(
            f"Cannot join Ray at {address}: {reason.rstrip('.')}. Check the address, and that this "
            "machine is a node of that cluster (ray start --address) and has its token."
        ) from None


def _join(address: str) -> Backend:
    from translator_server.cluster.model import RayBackend

    return RayBackend(address)
