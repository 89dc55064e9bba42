"""Starting a Ray cluster or finding one. Ray is not imported here: it does not survive a fork."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from translator_server.errors import ConfigError, missing_extra
from translator_server.models.base import Backend

_NODE = (sys.executable, "-m", "translator_server.cluster.node")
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
    """Run a node on loopback, and give its cluster's address. With `cpus` 0, it has every core.

    The node ends when its standard input closes, as it does however this process ends.
    """
    owner = os.getpid()
    node = subprocess.Popen(
        [*_NODE, "start", str(cpus), head],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=_importing_us(),
        # Ctrl-C must not reach it while requests drain.
        start_new_session=True,
    )
    assert node.stdin and node.stdout
    try:
        with node.stdout:
            address = node.stdout.readline().strip()
        if not address:
            raise ConfigError("Ray did not start. The lines above say why.")
        yield address
    finally:
        # A forked worker that fails to boot leaves through here too.
        if os.getpid() == owner:
            with suppress(BrokenPipeError), node.stdin:
                node.stdin.write("stop\n")
            node.wait()


def _probe(address: str) -> None:
    """Try the address in a child: Ray retries a wrong one for minutes, or ends the process."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"--ray takes 'local' or the head node's HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        probe = subprocess.run(
            [*_NODE, "probe", address],
            capture_output=True,
            text=True,
            env=_importing_us(),
            timeout=_PROBE_SECONDS,
        )
        if not probe.returncode:
            return
        reason = " ".join((probe.stdout or probe.stderr[-300:]).split())
    except subprocess.TimeoutExpired:
        reason = f"no cluster answered in {_PROBE_SECONDS} s"
    except (OSError, UnicodeError) as error:
        reason = str(error)
    raise ConfigError(
        f"Cannot join Ray at {address}: {reason.rstrip('.')}. Check the address, and that this "
        "machine is a node of that cluster (ray start --address) and has its token."
    )


def _importing_us() -> dict[str, str]:
    """An environment in which a child can import this package, even if it is not installed."""
    folders = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def _join(address: str) -> Backend:
    from translator_server.cluster.model import RayBackend

    return RayBackend(address)
