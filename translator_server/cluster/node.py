"""What the child process of `startup` does: it runs a node on loopback, or tries an address.

The parent imports this module, so only its functions import Ray.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

from translator_server.machine import usable_cores

# Only requests pass through the object store. Ray's default is 30% of the machine's memory.
_STORE_BYTES = 256 * 2**20
# Ray's "reaper" ends a node's processes once the node's object is freed.
_running: list[object] = []


def start(cpus: int, head: str) -> str:
    """Return the cluster's address. Should this process be killed, Ray's processes follow it."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class PrivateNode(Node):  # type: ignore[misc]
        def start_api_server(self, **_: object) -> None:
            """Even with usage statistics off, this process would query cloud metadata addresses."""

    # Ray's processes inherit both. They must heed SIGTERM, and find this package if not installed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    folders = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    settings = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head or None,
        num_cpus=cpus or usable_cores(),
        object_store_memory=_STORE_BYTES,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        # Any free ports, so that several servers can run side by side.
        dashboard_agent_listen_port=0,
        min_worker_port=0,
        max_worker_port=0,
    )
    node = PrivateNode(settings, head=not head, shutdown_at_exit=False, spawn_reaper=True)
    _running.append(node)
    return str(node.gcs_address)


def stop() -> None:
    """Ray's own shutdown leaves its workers to notice for themselves, some seconds later."""
    # Ray brings its own copy, and has put it on the path.
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def probe(address: str) -> None:
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level="error")
    except Exception as error:
        raise ConnectionError(" ".join(str(error.__cause__ or error).split())) from None
    ray.shutdown()
