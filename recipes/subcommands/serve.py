"""`zoo serve`: a model behind HTTP."""

import contextlib
import importlib.util
import re
import socket
from collections.abc import Sequence

from zoo.config import command_line, flags
from zoo.errors import UserError

from .arguments import read_arguments
from .using import MODEL_FLAGS, WORDS, take_model

SUMMARY = "Answer POST /predict with JSON, and show a page to try the model on."
_GROUPS = {
    "Model": [*MODEL_FLAGS, WORDS, *flags.shared("threshold")],
    "Serve": [
        flags.Flag("host", "host", "By default 127.0.0.1, which only this machine can reach."),
        flags.Flag("port", "port", "By default 8000. With 0, any that is free."),
        flags.Flag(
            "allowed_hosts",
            "allowed_hosts",
            "Public names that lead here, such as a proxy's: zoo.example.com,*.example.org.",
        ),
    ],
}


def main(argv: Sequence[str]) -> None:
    if (arguments := read_arguments(argv, SUMMARY, _GROUPS)) is None:
        return
    with command_line.one_message_on_failure():
        name = take_model(arguments, "serve")
        if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
            raise UserError("zoo serve needs FastAPI and uvicorn: pip install '.[serve]'.")
        host, port = arguments.flags.pop("host", "127.0.0.1"), arguments.flags.pop("port", "8000")
        allowed_hosts = _host_names(arguments.flags.pop("allowed_hosts", ""))
        with _bound(host, port) as listener:
            command_line.import_tensorflow(verbose=("logging.level", "debug") in arguments.sets)
            from zoo.runs.loading import open_model
            from zoo.web.server import serve

            serve(open_model(name, arguments), name, listener, host, allowed_hosts)


def _host_names(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names:
        is_ipv6 = name.count(":") > 1 and re.fullmatch("[0-9a-f:]+", name)
        if not (is_ipv6 or re.fullmatch(r"[\w*.-]+", name)):
            raise UserError(
                f"--allowed_hosts has {name}. Give names with no scheme, port or path, as in "
                "--allowed_hosts=zoo.example.com,*.example.org"
            )
    return names


def _bound(host: str, port: str) -> socket.socket:
    """Binds the port before the model loads, so that a taken one is reported at once."""
    if not (port.isdecimal() and int(port) < 2**16 and host):
        raise UserError("--port is a number up to 65535, and --host an address of this machine.")
    with contextlib.ExitStack() as on_failure:
        listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        on_failure.enter_context(listener)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, int(port)))
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Change --port or --host."
            ) from error
        on_failure.pop_all()
    return listener
