"""A damaged file in the hub's cache, with a hub on loopback."""

import hashlib
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from zoo.errors import UserError
from zoo.hub import published_sizes
from zoo.hub.download import HubFile, fetch

COMMIT = "a" * 40
WEIGHTS = safetensors.numpy.save({"bias": np.arange(9.0)})
FILES = {"model.safetensors": WEIGHTS, "config.json": json.dumps({"width": 3}).encode()}
DAMAGE = {
    "cut short": lambda content: content[:-3],
    "a changed bit": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        content, checksum = FILES.get(name, b""), "sha1" if name.endswith("json") else "sha256"
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.new(checksum, content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        if content := self.do_HEAD():
            self.server.downloads += 1
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloads, address = 0, f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("revision", [COMMIT, "main"])
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_it_is_downloaded_again(hub, revision, name, damage):
    source = HubFile("a/b", revision, name)
    fetch(source).write_bytes(DAMAGE[damage](FILES[name]))
    assert fetch(source).read_bytes() == fetch(source).read_bytes() == FILES[name]
    assert hub.downloads == 2


def test_it_is_downloaded_again_if_only_its_link_was_deleted(hub):
    (link := fetch(source := HubFile("a/b", COMMIT))).write_bytes(b"")
    link.unlink()
    assert fetch(source).read_bytes() == WEIGHTS


@pytest.mark.parametrize("revision", [COMMIT, "main"])
@pytest.mark.parametrize("put", [shutil.copy, shutil.move])
def test_without_a_connection_the_remedy_works(hub, revision, put, tmp_path, monkeypatch):
    fetch(source := HubFile("a/b", revision)).write_bytes(WEIGHTS[:-3])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="is damaged") as error:
        fetch(source)
    place = Path(re.search(r"put it at (\S+)\.", str(error.value))[1])
    place.parent.mkdir(exist_ok=True)
    (tmp_path / "brought").write_bytes(WEIGHTS)
    put(tmp_path / "brought", place)
    assert fetch(source).read_bytes() == WEIGHTS and hub.downloads == 1


def test_deleting_what_the_message_names_restores_an_edited_config(hub):
    fetch(source := HubFile("a/b", COMMIT, "config.json")).write_text("{}")
    with pytest.raises(UserError, match="lacks 'width'") as error:
        published_sizes.read(source, lambda config: config["width"])
    shutil.rmtree(re.search(r"delete the folder (\S+)\.", str(error.value))[1])
    assert published_sizes.read(source, lambda config: config["width"]) == 3
