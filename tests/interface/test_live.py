import io
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest
from PIL import Image
from support import scenes, serve, write_video

from videoscaffold import SourceLostWarning, VideoError


@pytest.fixture(scope="module")
def broadcast(tmp_path_factory):
    """Four seconds of MPEG-TS with a cut after two."""
    return write_video(tmp_path_factory.mktemp("live") / "a.ts", scenes(20, 20, size=128))


def sender(chunks, pause=0.0, linger=0.0):
    class Sender(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)
                time.sleep(pause)
            time.sleep(linger)

    return Sender


def cuts(stream):
    return [round(event["start"]) for event in stream.events()]


def test_a_file_is_played_in_real_time(qa, broadcast):
    with qa.stream(broadcast) as stream:
        assert not stream.wait(0.5)
        assert stream.ask("What is happening now?")["evidence"][-1]["end"] < 4
        assert stream.wait()
    assert cuts(stream) == [0, 2]


def test_a_slow_model_drops_and_counts_frames(qa, broadcast, monkeypatch):
    encoder = qa.model.model.event_encoder
    glimpse = encoder.glimpse
    monkeypatch.setattr(encoder, "glimpse", lambda pictures: time.sleep(0.35) or glimpse(pictures))
    stream = qa.stream(broadcast, fps=10)
    stream.wait()
    moments = stream.memory.pictures.moments
    assert len(moments) + stream.dropped_frames == 40
    assert stream.dropped_frames > 20
    assert moments[-1].start_seconds == pytest.approx(3.9)


def test_a_pipe(qa, broadcast):
    reading, writing = os.pipe()

    def send():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(broadcast.read_bytes())

    threading.Thread(target=send).start()
    with os.fdopen(reading, "rb") as pipe:
        stream = qa.stream(pipe)
        stream.wait()
    assert cuts(stream) == [0, 2]


@pytest.mark.filterwarnings("ignore::videoscaffold.DamagedVideoWarning")
def test_a_dropped_connection_keeps_the_memory_and_can_be_followed_again(qa, broadcast):
    data = broadcast.read_bytes()
    with serve(sender([data[: len(data) // 2]])) as address:
        stream = qa.stream(address)
        stream.wait()
        first = stream.seconds
        assert 0 < first < 4
        stream.follow(address)
        stream.wait()
    assert stream.seconds == 2 * first


@pytest.mark.filterwarnings("ignore::videoscaffold.DamagedVideoWarning")
def test_a_stalled_source_times_out_and_keeps_the_memory(qa, broadcast):
    with serve(sender([broadcast.read_bytes()], linger=8)) as address, pytest.warns(SourceLostWarning):
        stream = qa.stream(address, timeout=1.5)
        with pytest.raises(TimeoutError, match=r"no frame for 1\.5 s"):
            stream.wait()
    assert cuts(stream) == [0, 2]


def test_a_source_that_never_starts_raises_at_once(qa):
    with serve(sender([], linger=2)) as address, pytest.raises((TimeoutError, VideoError), match=address):
        qa.stream(address, timeout=0.3)
    with pytest.raises(VideoError, match="camera 99"):
        qa.stream(99)


def test_multipart_jpeg_is_timed_by_the_clock(qa):
    parts = []
    for frame in scenes(12, size=256):
        Image.fromarray(frame).save(buffer := io.BytesIO(), "JPEG")
        parts.append(
            b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
            % (buffer.tell(), buffer.getvalue())
        )
    with serve(sender(parts, pause=0.25)) as address:
        stream = qa.stream(address)
        stream.wait()
    assert stream.seconds >= 2  # as 25 frames a second, they would last half a second


@pytest.mark.skipif(not (shutil.which("mediamtx") and shutil.which("ffmpeg")), reason="needs mediamtx and ffmpeg")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_rtsp_server(qa, broadcast, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    off = "".join(f"{protocol}: false\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
    (tmp_path / "server.yml").write_text(
        f"{off}rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths:\n  all_others:\n"
    )
    address = f"rtsp://127.0.0.1:{port}/camera"
    publish = f"ffmpeg -v error -re -stream_loop -1 -i {broadcast} -g 5 -bf 0 -rtsp_transport tcp -f rtsp {address}"
    server = subprocess.Popen(["mediamtx", tmp_path / "server.yml"], stdout=subprocess.PIPE, text=True, cwd=tmp_path)
    processes = [server]
    try:
        next(line for line in server.stdout if "listener opened" in line)
        with pytest.raises(VideoError, match="/camera") as raised:
            qa.stream(address.replace("//", "//user:secret@"))
        assert "secret" not in str(raised.value)
        processes.append(subprocess.Popen(publish.split(), stdin=subprocess.DEVNULL))
        next(line for line in server.stdout if "is publishing" in line or "is available and online" in line)
        stream = qa.watch(address)
        assert not stream.wait(4)
    finally:
        for process in processes:
            process.kill()
    with pytest.raises(ConnectionError, match="stopped sending"):
        stream.wait(20)
    assert len(stream.events()) >= 2
    assert stream.ask("What is happening now?")["evidence"]
