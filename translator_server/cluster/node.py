"""The child process of `startup`: it runs a node on loopback, or tries an address."""

import os
import signal
import sys
from contextlib import suppress

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

from translator_server.machine import usable_cores

# Only requests pass through the object store. Ray's default is 30% of the machine's memory.
_STORE_BYTES = 256 * 2**20


class _PrivateNode(Node):  # type: ignore[misc]
    def start_api_server(self, **_: object) -> None:
        """Even with usage statistics off, this process would query cloud metadata addresses."""


def start(cpus: int, head: str) -> None:
    # Ray brings its own copy, and puts it on the path.
    import psutil

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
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
    try:
        # Should this process be killed, the "reaper" makes Ray's processes follow it.
        node = _PrivateNode(settings, head=not head, shutdown_at_exit=False, spawn_reaper=True)
        print(node.gcs_address, file=answer, flush=True)
        sys.stdin.readline()
    finally:
        # Ray's own shutdown leaves its workers to notice for themselves, some seconds later.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def probe(address: str) -> None:
    try:
        ray.init(address, log_to_driver=False)
    except Exception as error:
        print(error.__cause__ or error)
        sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(int(sys.argv[2]), sys.argv[3])
    else:
        probe(sys.argv[2])
