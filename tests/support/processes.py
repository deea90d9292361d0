import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECIPE = ROOT / "recipes" / "segmentation_voc.py"
PATIENCE = 600


def start(*arguments, env=None, cwd=ROOT, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **(env or {})},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, expect=0, patience=None):
    """Returns the output, once the exit status has been checked (unless `expect` is None)."""
    try:
        output, _ = process.communicate(timeout=patience or PATIENCE)
    finally:
        process.kill()
    assert expect in (None, process.returncode), output
    return output


def run(*arguments, expect=0, patience=None, **options):
    return finish(start(*arguments, **options), expect, patience)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def workers(*arguments, count=2):
    """The same command in each process of a cluster on the loopback interface."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    layouts = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(count)]
    processes = [start(*arguments, env={"TF_CONFIG": json.dumps(each)}) for each in layouts]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
