import json
import os
import re
import shutil
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect, sync_playwright
from support import scenes, serve, write_video

from videoscaffold.demo import launch

BROWSER = shutil.which("chromium")
FLAGS = ["--disable-background-networking", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def address(qa):
    blocks = launch(qa, max_mb=1, max_minutes=1, prevent_thread_lock=True, quiet=True)
    yield blocks.local_url
    blocks.close()


@pytest.fixture(scope="module")
def visitor(address):
    if not BROWSER:
        pytest.skip("needs the chromium program")
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=BROWSER, args=FLAGS)

        def visitor(video=None):
            page = browser.new_context().new_page()
            page.route(lambda url: not url.startswith((address, "blob:")), lambda route: route.abort())
            page.goto(address)
            if video:
                page.locator("#player input[type=file]").set_input_files(video)
            return page

        yield visitor


def ask(page, text):
    page.get_by_label("Question", exact=True).fill(text)
    page.get_by_label("Question", exact=True).press("Enter")


def position(page):
    return page.locator("#player video[src]").evaluate("video => video.currentTime")


def test_two_visitors_each_ask_about_their_own_video_and_jump_in_it(qa, visitor, tmp_path):
    videos = [write_video(tmp_path / f"{n}.webm", scenes(*[4] * n, seed=n), 1, "libvpx") for n in (3, 4)]
    pages, question = [visitor(video) for video in videos], "Who is <b>**at**</b> 0:06?"
    for count, video, page in zip((3, 4), videos, pages, strict=True):
        events, reply = page.locator(".level").first.locator("button"), qa(video, question)
        expect(events).to_have_count(count)
        events.nth(2).click()
        assert position(page) == 8
        ask(page, question)
        page.locator(".evidence button").first.click()
        assert position(page) == reply["evidence"][0]["start"]
        expect(page.get_by_test_id("user")).to_have_text([question])
        expect(page.get_by_test_id("bot")).to_have_text([reply["answer"]])

    stranger = visitor()
    ask(stranger, question)
    expect(stranger.get_by_text("Upload or record a video first")).to_be_visible()


def test_a_webcam_recording_is_watched(visitor):
    page = visitor()
    page.get_by_label("Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.get_by_label("start recording").click()
    page.wait_for_timeout(5000)  # on a busy machine, the recorder takes seconds to start
    page.get_by_label(re.compile("(start|stop) recording")).click()
    expect(page.locator(".level button").first).to_be_visible()


def test_a_bad_upload_is_refused_with_its_reason(visitor, tmp_path):
    (tmp_path / "large.mp4").write_bytes(os.urandom(2_000_000))
    (tmp_path / "text.mp4").write_text("no video")
    write_video(tmp_path / "long.webm", scenes(70), 1, "libvpx")
    for name, reason in {"large.mp4": "size", "text.mp4": "known video format", "long.webm": "longer than"}.items():
        expect(visitor(tmp_path / name).locator(".toast-body").filter(has_text=reason)).to_be_visible()


def test_no_address_or_path_from_a_visitor_is_opened(address, tmp_path):
    class Server(BaseHTTPRequestHandler):
        do_GET = do_HEAD = lambda self: pytest.fail("The demo fetched an address.")

    def status(route, data=None):
        request = Request(address + route, data and json.dumps(data).encode(), {"Content-Type": "application/json"})
        try:
            return urlopen(request).status
        except HTTPError as error:
            return error.code

    secret = write_video(tmp_path / "secret.mp4", scenes(3))
    with serve(Server) as other:
        file = {"path": f"{other}/a.mp4", "meta": {"_type": "gradio.FileData"}}
        assert status("gradio_api/queue/join", {"data": [file], "fn_index": 1, "session_hash": "s"}) == 403
        assert [status(f"gradio_api/file={target}") for target in (other, secret)] == [403, 403]
    assert address.startswith("http://127.0.0.1:")
