"""Downloads, HLS and RTSPS against servers on loopback."""

import io
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest
from make_awkward_videos import run
from PIL import Image
from support import scenes, serve

from videoscaffold.processing import VideoError, read_frames
from videoscaffold.processing.media.live import LiveVideo
from videoscaffold.processing.media.stills import read_picture

pytestmark = [
    pytest.mark.skipif(not (shutil.which("ffmpeg") and shutil.which("openssl")), reason="needs ffmpeg and openssl"),
    pytest.mark.filterwarnings("ignore::videoscaffold.DamagedVideoWarning"),
]

CLIP = "ffmpeg -v error -f lavfi -i testsrc2=s=160x120:r=10:d=3 -g 10"
PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nplain0.ts\n{}\n#EXT-X-ENDLIST\n"


def cut_short(data, is_chunked):
    class Half(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header(*(("Transfer-Encoding", "chunked") if is_chunked else ("Content-Length", len(data))))
            self.end_headers()
            half = data[: len(data) // 2]
            self.wfile.write(b"%x\r\n%b\r\n" % (len(half), half) if is_chunked else half)

    return serve(Half)


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("output", ["a.ts", "-live 1 a.mkv", "-movflags frag_keyframe+empty_moov a.mp4", "a.mp4"])
def test_a_download_that_ends_early_is_an_error(tmp_path, monkeypatch, output, is_chunked):
    monkeypatch.chdir(tmp_path)
    run(f"{CLIP} {output}")
    data = next(tmp_path.iterdir()).read_bytes()
    with cut_short(data, is_chunked) as address, pytest.raises(VideoError, match="ends early"):
        list(read_frames(address))


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("size", [16, 256])
def test_so_is_a_pictures(is_chunked, size):
    Image.fromarray(scenes(1, size=size)[0]).save(file := io.BytesIO(), "PNG")
    with (
        cut_short(file.getvalue(), is_chunked) as address,
        pytest.raises(VideoError, match=r"ends early|IncompleteRead"),
    ):
        read_picture(address)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of HLS streams, its address under each certificate, and the servers that were asked for something."""
    folder, asked, addresses = tmp_path_factory.mktemp("site"), [], {}
    (folder / "key").write_bytes(b"0123456789abcdef")
    (folder / "key.txt").write_text(f"key\n{folder}/key\n")
    for name, options in {
        "plain": "",
        "secret": f"-hls_key_info_file {folder}/key.txt",
        "ranges": "-hls_flags single_file",
        "fragments": "-hls_segment_type fmp4",
    }.items():
        run(f"{CLIP} -hls_time 1 {options} {folder}/{name}.m3u8")

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.server.label)
            path, _, target = self.path.partition("?to=")
            data = file.read_bytes() if (file := folder / path[1:]).is_file() else b""
            if part := self.headers["Range"]:
                first, last = map(int, part.removeprefix("bytes=").split("-"))
                data = data[first : last + 1]
            self.send_response(302 if target else 404 if not data else 206 if part else 200)
            self.send_header("Location", target)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)

    with ExitStack() as stack:
        for label, host in {"good": "127.0.0.1", "untrusted": "127.0.0.1", "misnamed": "127.0.0.2", "http": ""}.items():
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Files))
            server.label, addresses[label] = label, f"http{'s' * bool(host)}://127.0.0.1:{server.server_port}"
            if host:
                run(
                    f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={label}"
                    f" -addext subjectAltName=IP:{host} -keyout {folder}/{label}.key -out {folder}/{label}.pem"
                )
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(folder / f"{label}.pem", folder / f"{label}.key")
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
        (folder / "trusted.pem").write_text((folder / "good.pem").read_text() + (folder / "misnamed.pem").read_text())
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SSL_CERT_FILE", str(folder / "trusted.pem"))
        yield folder, addresses, asked


def times(address):
    return [frame.seconds for frame in LiveVideo(address, 1, 5)._frames()]


@pytest.mark.parametrize("name", ["plain", "secret", "ranges", "fragments", "moved/a.m3u8?to=/plain", "master"])
def test_hls_over_https(site, name):
    folder, addresses, _ = site
    (folder / "master.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nmoved/a.m3u8?to=/secret.m3u8\n")
    assert times(f"{addresses['good']}/{name}.m3u8") == [0, 1, 2]


def test_live_hls_is_reloaded_and_played_in_real_time(site):
    folder, addresses, _ = site
    whole = (folder / "plain.m3u8").read_text()
    (path := folder / "live.m3u8").write_text(whole[: whole.rindex("#EXTINF")])
    threading.Timer(0.5, path.write_text, [whole]).start()
    arrivals = [time.monotonic() for _ in LiveVideo(f"{addresses['good']}/live.m3u8", 1, 5)]
    assert len(arrivals) == 3
    assert arrivals[2] - arrivals[0] > 0.5


@pytest.mark.parametrize("server", ["untrusted", "misnamed", "http", "file"])
@pytest.mark.parametrize(
    "text",
    [
        PLAYLIST.format("#EXTINF:1,\n{}/plain1.ts"),
        PLAYLIST.format("#EXTINF:1,\nmoved.ts?to={}/plain1.ts"),
        PLAYLIST.format('#EXT-X-KEY:METHOD=AES-128,URI="{}/key"\n#EXTINF:1,\nsecret1.ts'),
        PLAYLIST.format('#EXT-X-MAP:URI="{}/init.mp4"\n#EXTINF:1,\nfragments1.m4s'),
        "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{}/plain.m3u8\n",
    ],
    ids=["segment", "redirect", "key", "map", "variant"],
)
def test_every_part_of_hls_must_come_from_a_verified_server(site, text, server):
    folder, addresses, asked = site
    (folder / "mixed.m3u8").write_text(text.format(addresses.get(server, folder.as_uri())))
    asked.clear()
    with pytest.raises(VideoError, match=r"certificate verify failed|not an HTTPS address|not allowed"):
        times(f"{addresses['good']}/mixed.m3u8")
    assert set(asked) == {"good"}


def test_a_missing_segment_and_an_untrusted_playlist_are_named(site):
    folder, addresses, _ = site
    (folder / "holed.m3u8").write_text(PLAYLIST.format("#EXTINF:1,\ngone.ts\n#EXTINF:1,\nplain2.ts"))
    with pytest.raises(VideoError, match="404"):
        times(f"{addresses['good']}/holed.m3u8")
    with pytest.raises(VideoError, match="certificate verify failed"):
        times(f"{addresses['untrusted']}/plain.m3u8")


@pytest.mark.parametrize("server", ["untrusted", "misnamed"])
def test_rtsps_verifies_the_server(site, server):
    with pytest.raises(VideoError, match="certificate verify failed"):
        times(site[1][server].replace("https", "rtsps"))


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx")
def test_rtsps_from_a_real_server(site):
    folder = site[0]
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        plain, secure = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in (one, two))
    off = "".join(f"{protocol}: false\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
    (folder / "server.yml").write_text(
        f"{off}rtspAddress: {plain}\nrtspsAddress: {secure}\nrtspTransports: [tcp]\nrtspEncryption: optional\n"
        "rtspServerKey: good.key\nrtspServerCert: good.pem\nauthInternalUsers:\n"
        "- {user: any, permissions: [{action: publish}]}\n- {user: me, pass: secret, permissions: [{action: read}]}\n"
        f"paths:\n  camera:\n  moved: {{source: redirect, sourceRedirect: 'rtsp://me:secret@{plain}/camera'}}\n"
    )
    publish = f"ffmpeg -v error -re -f lavfi -i testsrc2 -g 5 -rtsp_transport tcp -f rtsp rtsp://{plain}/camera"
    with ExitStack() as stack:
        server = subprocess.Popen(["mediamtx", "server.yml"], stdout=subprocess.PIPE, text=True, cwd=folder)
        stack.callback(stack.enter_context(server).kill)
        next(line for line in server.stdout if "RTSPS" in line)
        stack.callback(stack.enter_context(subprocess.Popen(publish.split(), stdin=subprocess.DEVNULL)).kill)
        next(line for line in server.stdout if "is publishing" in line or "is available and online" in line)
        frames = list(islice(LiveVideo(f"rtsps://me:secret@{secure}/camera", 5, 5), 3))
        assert [frame.pixels.shape for frame in frames] == [(240, 320, 3)] * 3
        with pytest.raises(VideoError, match="redirects"):
            next(iter(LiveVideo(f"rtsps://me:secret@{secure}/moved", 5, 5)))
