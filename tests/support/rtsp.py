"""A network camera on loopback: RTSP (RFC 2326), with H.264 in RTP over the same connection."""

import base64
import contextlib
import itertools
import re
import socket
import socketserver
import struct
import threading
import time

import av

PASSWORD = "hunter2"
RATE = 50
_SDP = "v=0\r\ns=camera\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
_CREDENTIALS = f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"


class Camera(socketserver.ThreadingTCPServer):
    """Plays `images` round and round, to each client that knows the password."""

    daemon_threads = True

    def __init__(self, images):
        super().__init__(("127.0.0.1", 0), _Session)
        self.frames, self.playing, self.sent = [*map(_encoded, images)], [], 0
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"rtsp://admin:{PASSWORD}@{self.host}/live?token={PASSWORD}"

    def cut(self):
        """Ends the connections, as a camera that restarts does."""
        for connection in self.playing:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def camera(images):
    with Camera(images) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            server.cut()


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
                if self._respond(request):
                    self._play()

    def _respond(self, request):
        """Returns whether to play."""
        method, status, body = request.split()[0], "200 OK", ""
        headers = {"CSeq": re.search(r"CSeq: (\d+)", request)[1], "Session": 1}
        if _CREDENTIALS not in request:
            status, headers["WWW-Authenticate"] = "401 Unauthorized", 'Basic realm="camera"'
        elif method == "DESCRIBE":
            body, headers["Content-Type"] = _SDP, "application/sdp"
        elif method == "SETUP":
            headers["Transport"] = "RTP/AVP/TCP;unicast;interleaved=0-1"
        lines = [
            f"{key}: {each}" for key, each in (headers | {"Content-Length": len(body)}).items()
        ]
        self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *lines, "", body]).encode())
        return method == "PLAY" and status == "200 OK"

    def _play(self):
        self.server.playing.append(self.connection)
        sequence = itertools.count()
        for number, units in enumerate(itertools.cycle(self.server.frames)):
            for unit in units:
                kind = 96 + 128 * (unit is units[-1])  # The marker ends a frame.
                stamp = number * 90_000 // RATE
                packet = struct.pack(">BBHII", 128, kind, next(sequence) % 2**16, stamp, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            self.server.sent += 1
            time.sleep(1 / RATE)


def _encoded(image):
    """Returns the NAL units of a key frame."""
    codec = av.CodecContext.create("h264", "w")
    codec.height, codec.width, _ = image.shape
    codec.pix_fmt, codec.options = "yuv420p", {"crf": "5", "tune": "zerolatency"}
    packets = [*codec.encode(av.VideoFrame.from_ndarray(image, "rgb24")), *codec.encode()]
    return re.split(b"\0{2,3}\1", b"".join(map(bytes, packets)))[1:]
