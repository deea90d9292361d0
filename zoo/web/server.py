"""Runs the app until a signal, and then ends the process in a bounded time."""

import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Sequence
from typing import NoReturn

import uvicorn

from zoo.config.folders import short_name
from zoo.runs import TrainedModel
from zoo.web.access import AccessPolicy
from zoo.web.app import create_app

_log = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 5  # Docker kills a container 10 seconds after its SIGTERM.


def serve(
    model: TrainedModel, name: str, listener: socket.socket, host: str, allowed_hosts: Sequence[str]
) -> NoReturn:
    """Serves the model on a socket that is bound to `host`, an address or a name.

    After a signal, the requests under way get a few seconds to finish.
    """
    address, port = listener.getsockname()[:2]
    policy = AccessPolicy(host.lower(), allowed_hosts, ipaddress.ip_address(address).is_loopback)
    app = create_app(model, short_name(name), policy)
    if not policy.is_loopback:
        _log.warning("Whoever can reach %s can use this model: there is no password.", host)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH)

    # A prediction cannot be interrupted, and Python's own exit would wait for it. Once uvicorn has
    # shut down, it raises the signal again.
    signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    listener.listen()
    _log.info("Serving %s at http://%s:%d/", name, f"[{host}]" if ":" in host else host, port)
    uvicorn.Server(config).run([listener])
    os._exit(0)  # A container's first process survives SIGTERM.
