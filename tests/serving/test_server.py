"""`zoo serve` on loopback, as programs use it."""

import base64
import contextlib
import io
import re
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import Image

import zoo
from tests.support import gans, painted, processes
from tests.support.commands import zoo_command
from tests.support.runs import Sprout, Stump
from tests.support.server import Held, ask, await_queue, connect, pixels_at, png, serving
from tests.support.tensors import liven
from zoo import models
from zoo.data import rle
from zoo.web.request_queue import MOST_WAITING
from zoo.web.uploads import MOST_BYTES

SCENE = png(painted.scene())


@pytest.fixture(scope="module")
def port(finder):
    with serving(finder) as port:
        yield port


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
        ("", SCENE[:100], {}, 400, "truncated"),
        ("", None, {"Content-Length": str(MOST_BYTES + 1)}, 413, "32 MiB"),
        ("", [bytes(2**20)] * 33, {}, 413, "32 MiB"),
        ("", png(np.zeros((7000, 6000), bool)), {}, 413, "million pixels"),
        ("", bytes(MOST_BYTES + 1), {"Connection": "close"}, 413, "32 MiB"),
        ("", b"--", {"Content-Type": "multipart/form-data"}, 415, "--data-binary"),
        ("?threshold=2", b"", {}, 422, "threshold"),
        ("?treshold=0.5", b"", {}, 422, "treshold"),
        ("?seed=1", b"", {}, 400, "no use for seed"),
        ("?threshold=0&threshold_shift=0", b"", {}, 400, "not both"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_names_its_cause(port, query, body, headers, status, cause):
    found, answer = ask(port, f"/predict{query}", body, headers)
    assert found == status and cause in str(answer["detail"])


def stall(client):
    client.request("POST", "/predict", headers={"Content-Length": "9"})


def test_a_full_queue_refuses_and_then_recovers(port):
    with contextlib.ExitStack() as stack:
        for _ in range(MOST_WAITING):
            stall(stack.enter_context(connect(port)))
        await_queue(port, MOST_WAITING)
        assert ask(port, "/predict", SCENE)[0] == 503
    await_queue(port, 0)
    assert ask(port, "/predict", SCENE)[0] == 200


@contextlib.contextmanager
def busy(model):
    """Serves a model that is in the middle of a prediction until the block frees it."""
    with serving(held := Held(model)) as port, connect(port) as first:
        held.calls.clear()
        held.is_free.clear()
        try:
            first.request("POST", "/predict", SCENE)
            assert held.is_holding.wait(processes.PATIENCE)
            yield port, held
        finally:
            held.is_free.set()


def test_nothing_is_computed_for_clients_that_have_left(finder):
    with busy(finder) as (port, held), connect(port) as patient:
        with contextlib.ExitStack() as leaving:
            for _ in range(3):
                leaving.enter_context(connect(port)).request("POST", "/predict", SCENE)
            await_queue(port, 4)
            patient.request("POST", "/predict", png(painted.scene(9)))
            await_queue(port, 5)
        await_queue(port, 2)
        held.is_free.set()
        assert patient.getresponse().status == 200
    images = [image for image, _ in held.calls]
    np.testing.assert_array_equal(images, [painted.scene(), painted.scene(9)])


def test_waiting_uploads_are_not_in_memory(finder):
    tifffile.imwrite(content := io.BytesIO(), np.zeros((2000, 2000, 3), np.uint8))
    body = content.getvalue()
    with busy(finder) as (port, _), contextlib.ExitStack() as clients:
        tracemalloc.start()
        clients.callback(tracemalloc.stop)
        for _ in range(6):
            clients.enter_context(connect(port)).request("POST", "/predict", body)
        await_queue(port, 7)
        assert tracemalloc.get_traced_memory()[1] < len(body)


@pytest.mark.parametrize(("shift", "count"), [(0, 3), (-0.1, 3), (0.05, 3), (0.15, 1), (0.5, 0)])
def test_a_shift_moves_the_threshold_of_each_class(port, shift, count):
    """The thresholds are 0.5, 0.5 and 0.1, and the scores 0.9, 0.6 and 0.2."""
    _, found = ask(port, f"/predict?threshold_shift={shift}", SCENE)
    assert found["names"] == painted.NAMES[:count] and len(found["masks"]) == count


def test_a_compact_response_does_not_grow_with_the_image(port):
    body = png(painted.scene().repeat(11, 0).repeat(11, 1))
    _, found = ask(port, "/predict?compact=true&overlay=true", body)
    assert "masks" not in found and len(found["scores"]) == 3 and found["width"] == 1760
    _, shown = ask(port, "/preview", body)
    assert (shown["height"], shown["width"]) == (1056, 1760)
    assert pixels_at(found["overlay"]).shape == pixels_at(shown["preview"]).shape == (960, 1600, 3)


def test_an_upload_is_read_with_the_models_bands_and_range(finder_file, tmp_path):
    model = zoo.load(finder_file, settings={"data.bands": [4, 3, 2], "data.value_range": [0, 2550]})
    bands = np.dstack([np.full((96, 160), 999), painted.scene()[..., ::-1]]).astype(np.uint16) * 10
    tifffile.imwrite(path := tmp_path / "a.tif", bands, photometric="minisblack", planarconfig=1)
    with serving(model) as port:
        (_, found), (_, shown) = (ask(port, e, path.read_bytes()) for e in ("/predict", "/preview"))
    assert found == model.predict(path).to_dict() and found["names"] == painted.NAMES
    assert np.abs(pixels_at(shown["preview"]) - painted.scene().astype(int)).mean() < 3


def test_it_describes_itself(port):
    assert ask(port, "/health")[1].items() >= {"task": "detection", "threshold": 0.5}.items()
    route = ask(port, "/openapi.json")[1]["paths"]["/predict"]["post"]
    assert "image/*" in route["requestBody"]["content"] and "503" in route["responses"]


def test_a_segmenter_and_a_sampler(tmp_path):
    liven(Sprout(3, Stump(), image_size=32)).save(tmp_path / "segmenter.keras")
    with serving(model := zoo.load(tmp_path / "segmenter.keras")) as port:
        _, answer = ask(port, "/predict", SCENE)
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


@contextlib.contextmanager
def command(tmp_path, *flags, prelude=""):
    models.Classifier(2, models.ResNetMini(), image_size=32).save(path := tmp_path / "a.keras")
    code = f"{prelude}\nfrom zoo_recipes.command import main; main()"
    process = processes.start("-c", code, "serve", f"--model={path}", "--port=0", *flags)
    try:
        line = next(each for each in process.stdout if "Serving" in each)
        yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)/", line)[1])
    finally:
        process.kill()


@pytest.mark.slow
def test_the_command_serves_on_loopback(tmp_path):
    with command(tmp_path, "--allowed_hosts=a.example,Zoo.example") as (process, port):
        assert sum(ask(port, "/predict", SCENE)[1]["scores"]) == pytest.approx(1)
        assert ask(port, "/health", headers={"Host": "zoo.example"})[0] == 200
        assert ask(port, "/health", headers={"Host": "other.example"})[0] == 403
        process.terminate()
        assert "Traceback" not in processes.finish(process, -signal.SIGTERM)


ENDLESS = """
import threading
from zoo.web.inference import InferenceWorker
InferenceWorker.warm_up = lambda self: None
InferenceWorker.predict = lambda *_: print("begun", flush=True) or threading.Event().wait()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_ends_it_despite_a_stalled_upload_and_a_prediction(number, status, tmp_path):
    with (
        command(tmp_path, prelude=ENDLESS) as (process, port),
        connect(port) as stalled,
        connect(port) as waiting,
    ):
        stall(stalled)
        waiting.request("POST", "/predict", SCENE)
        next(each for each in process.stdout if "begun" in each)
        await_queue(port, 2)
        process.send_signal(number)
        # Sooner than the stalled upload would time out.
        assert "Traceback" not in processes.finish(process, status, patience=45)
        assert waiting.getresponse().status == 503
