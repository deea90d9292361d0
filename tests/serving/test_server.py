"""`zoo serve` on loopback, as programs and a browser use it."""

import base64
import contextlib
import http.client
import io
import json
import os
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import zoo
from tests.support import gans, painted, processes
from tests.support.commands import zoo_command
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import models
from zoo.data import rle
from zoo.web import app


@contextlib.contextmanager
def serving(model):
    server = uvicorn.Server(uvicorn.Config(app.create_app(model, "<i>mine"), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def port(finder):
    with serving(finder) as port:
        yield port


def ask(port, path, body=None, headers=()):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        client.request("POST" if "predict" in path else "GET", path, body, dict(headers))
        response = client.getresponse()
        return response.status, json.loads(response.read())


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_twenty_clients_get_their_own_answers(port, finder):
    def answer(shift):
        return ask(port, "/predict" + "?threshold=0.1" * (shift % 2), png(painted.scene(shift)))

    with ThreadPoolExecutor(20) as clients:
        for shift, found in enumerate(clients.map(answer, range(20))):
            assert found == (200, finder.predict(painted.scene(shift)).to_dict())


@pytest.mark.parametrize(
    ("query", "body", "headers", "status", "cause"),
    [
        ("", b"", {}, 400, "empty"),
        ("", b"words", {}, 400, "not an image"),
        ("", png(painted.scene())[:100], {}, 400, "truncated"),
        ("", None, {"Content-Length": str(app.MOST_BYTES + 1)}, 413, "32 MiB"),
        ("", [bytes(2**20)] * 33, {}, 413, "32 MiB"),
        ("", png(np.zeros((7000, 6000), bool)), {}, 413, "million pixels"),
        ("", bytes(app.MOST_BYTES + 1), {"Connection": "close"}, 413, "32 MiB"),
        ("", b"--", {"Content-Type": "multipart/form-data"}, 415, "--data-binary"),
        ("?threshold=2", b"", {}, 422, "threshold"),
        ("?treshold=0.5", b"", {}, 422, "treshold"),
        ("?seed=1", b"", {}, 400, "no use for seed"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_names_its_cause(port, query, body, headers, status, cause):
    found, answer = ask(port, f"/predict{query}", body, headers)
    assert found == status and cause in str(answer["detail"])


def test_a_full_queue_refuses_and_then_recovers(port):
    def await_queue(length):
        deadline = time.monotonic() + processes.PATIENCE
        while ask(port, "/health")[1]["waiting"] != length:
            assert time.monotonic() < deadline

    with contextlib.ExitStack() as stack:
        for _ in range(app.MOST_WAITING):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
        await_queue(app.MOST_WAITING)
        assert ask(port, "/predict", png(painted.scene()))[0] == 503
    await_queue(0)
    assert ask(port, "/predict", png(painted.scene()))[0] == 200


def test_it_describes_itself(port):
    assert ask(port, "/health")[1].items() >= {"task": "detection", "threshold": 0.5}.items()
    route = ask(port, "/openapi.json")[1]["paths"]["/predict"]["post"]
    assert "image/*" in route["requestBody"]["content"] and "503" in route["responses"]


def test_a_segmenter_and_a_sampler(tmp_path):
    liven(Sprout(3, Stump(), image_size=32)).save(tmp_path / "segmenter.keras")
    with serving(model := zoo.load(tmp_path / "segmenter.keras")) as port:
        _, answer = ask(port, "/predict", png(painted.scene()))
    masks = [rle.decode(each) for each in answer["masks"]]
    labels = np.tensordot(answer["classes"], masks, 1)
    np.testing.assert_array_equal(labels, model.predict(painted.scene())["labels"])

    gans.model("DCGAN").save(tmp_path / "sampler.keras")
    with serving(model := zoo.load(tmp_path / "sampler.keras")) as port:
        _, answer = ask(port, "/predict?seed=3")
    picture = Image.open(io.BytesIO(base64.b64decode(answer["image"])))
    grey = model.model.generate(model.model.noise(1, 3))[0, ..., 0]
    np.testing.assert_array_equal(picture.convert("L"), grey)


def test_a_taken_port_is_told_before_the_model_loads(port):
    with pytest.raises(SystemExit, match="Change --port"):
        zoo_command("serve", "--model=absent", f"--port={port}")


@pytest.mark.slow
def test_the_command_serves_on_loopback(tmp_path):
    models.Classifier(2, models.ResNetMini(), image_size=32).save(path := tmp_path / "a.keras")
    code = "from zoo_recipes.command import main; main()"
    process = processes.start("-c", code, "serve", f"--model={path}", "--port=0")
    try:
        line = next(each for each in process.stdout if "Serving" in each)
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", line)[1])
        assert sum(ask(port, "/predict", png(painted.scene()))[1]["scores"]) == pytest.approx(1)
    finally:
        process.terminate()
    assert "Traceback" not in processes.finish(process, None)


@pytest.mark.slow
def test_the_page_in_a_browser(port, tmp_path):
    if not (program := os.environ.get("ZOO_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("No chromium; set ZOO_TEST_BROWSER")
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    with sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = driver.chromium.launch(executable_path=program, args=[offline]).new_page()
        requests, errors = [], []
        page.on("request", lambda each: requests.append(each.url))
        page.on("pageerror", lambda each: errors.append(each))
        page.goto(home := f"http://127.0.0.1:{port}/")
        expect.set_options(timeout=60_000)
        expect(page.get_by_role("heading")).to_have_text("<i>mine")
        expect(page.get_by_role("slider")).to_have_value("0.5")

        page.evaluate(drop, list(png(painted.scene())))
        expect(status := page.locator("#status")).to_have_text(", ".join(painted.NAMES))
        before = (overlay := page.get_by_role("img")).screenshot()
        page.get_by_role("slider").fill("0.8")
        expect(status).to_have_text("red <b>")
        assert overlay.screenshot() != before

        (tmp_path / "a.jpg").write_text("words")
        page.locator("#file").set_input_files(tmp_path / "a.jpg")
        expect(status).to_contain_text("not an image")
    assert errors == [] and all(each.startswith((home, "data:")) for each in requests)
