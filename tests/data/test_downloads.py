import hashlib
import http.server
import io
import tarfile
import threading

import numpy as np
import pytest

from tests.support.layouts import write_sbd
from zoo import data
from zoo.config.sections.data import SegmentationData
from zoo.data.sources import downloads
from zoo.data.sources.downloads import Archive, fetch
from zoo.errors import UserError

NOISE = np.random.default_rng(0).bytes(300_000)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.requests.append((self.path, wanted))
        if self.path not in server.files:
            self.send_error(404)
            return
        start = int(wanted[6:-1]) if wanted and server.takes_ranges else 0
        body = server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.cuts.pop(0)] if server.cuts else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts, server.takes_ranges = {}, [], [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def serve(server, name, fill, mirrors=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        fill(archive)
    server.files[f"/{name}"] = buffer.getvalue()
    urls = tuple(f"http://127.0.0.1:{server.server_port}/{each}" for each in (*mirrors, name))
    return Archive(name, urls, hashlib.sha256(buffer.getvalue()).hexdigest())


def one_file(name="inner/noise", **attributes):
    member = tarfile.TarInfo(name).replace(linkname="noise")
    member.size, member.type = len(NOISE), attributes.get("kind", tarfile.REGTYPE)
    return lambda archive: archive.addfile(member, io.BytesIO(NOISE))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_continues_in_the_next_run(server, tmp_path, takes_ranges):
    archive = serve(server, "set", one_file())
    server.cuts, server.takes_ranges = [1000, 1000, 1000], takes_ranges
    with pytest.raises(UserError, match="Run again to continue"):
        fetch(archive, tmp_path)
    assert (fetch(archive, tmp_path) / "inner" / "noise").read_bytes() == NOISE
    assert server.requests[-1] == ("/set", f"bytes={3000 if takes_ranges else 1000}-")

    fetch(archive, tmp_path)
    assert len(server.requests) == 4


def test_a_wrong_file_is_never_unpacked_and_a_mirror_is_tried(server, tmp_path):
    archive = serve(server, "set", one_file(), mirrors=["gone", "error-page"])
    server.files["/error-page"] = b"<html>"
    assert (fetch(archive, tmp_path / "a") / "inner" / "noise").read_bytes() == NOISE
    server.files["/set"] = b"<html>"
    with pytest.raises(UserError, match=r"404.*wrong checksum.*--data_dir"):
        fetch(archive, tmp_path / "b")
    assert not (tmp_path / "b" / "set").exists()


@pytest.mark.parametrize("entry", ["../noise", "absolute", "link"])
def test_entries_that_lead_outside_are_refused(server, tmp_path, entry):
    fill = {
        "absolute": one_file(str(tmp_path / "noise")),
        "link": one_file("link", kind=tarfile.SYMTYPE),
    }.get(entry, one_file(entry))
    with pytest.raises(UserError, match="Nothing was unpacked"):
        fetch(serve(server, "set", fill), tmp_path / "cache")
    assert not list(tmp_path.rglob("noise")) and not (tmp_path / "cache" / "set").exists()


def test_the_named_data_sets(server, tmp_path, own_scenes, monkeypatch):
    write_sbd(tmp_path / "sbd", train=["scene_0000", "scene_0004", "a"], val=["scene_0005", "b"])
    archives = {
        "voc2012": serve(server, "voc2012", lambda tar: tar.add(own_scenes, "VOCdevkit/VOC2012")),
        "sbd": serve(
            server, "sbd", lambda tar: tar.add(tmp_path / "sbd", "benchmark_RELEASE/dataset")
        ),
    }
    monkeypatch.setattr(downloads, "ARCHIVES", archives)
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))

    def masks(name):
        dataset = data.open_dataset(SegmentationData(dataset=name))
        return [[record.mask.name for record in split] for split in (dataset.train, dataset.val)]

    voc = [f"scene_000{number}.png" for number in range(6)]
    assert masks("voc2012") == [voc[:4], voc[4:]]
    assert [path for path, _ in server.requests] == ["/voc2012"]
    assert masks("sbd")[1] == ["scene_0005.mat", "b.mat"]
    assert masks("voc_trainaug") == [[*voc[:4], "a.mat", "b.mat"], voc[4:]]
