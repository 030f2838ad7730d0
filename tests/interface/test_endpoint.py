"""A served model reads the evidence: a scripted server, and llama.cpp's where a model for it is at hand."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.request import urlopen

import pytest
from support import SAMPLE, scenes, serve, write_video
from transformers import TextIteratorStreamer, pipeline

from videoscaffold import endpoint
from videoscaffold.cli import main
from videoscaffold.identity import model_settings

KEY = "sk-not-a-real-key"


def completion(text, listed=None):
    tokens = listed and [{"token": text, "logprob": 0, "top_logprobs": [{"token": t, "logprob": p} for t, p in listed]}]
    return 200, {"choices": [{"message": {"content": text}, "logprobs": tokens and {"content": tokens}}]}


def refusal(status, message):
    return status, {"error": {"message": message}}


def pictures_of(request):
    return [
        part
        for m in request["messages"]
        if isinstance(m["content"], list)
        for part in m["content"]
        if "image_url" in part
    ]


@pytest.fixture
def server(monkeypatch):
    """Its `reply` is a function of the request, and its `requests` are all that it got."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    class Scripted(BaseHTTPRequestHandler):
        requests, models, reply = [], ["served"], staticmethod(lambda request: completion("A cat."))

        def log_message(self, *_):
            pass

        def send(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if isinstance(body, list) else "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(
                    (
                        "".join(f"data: {json.dumps(c)}\n\n" for c in body)
                        if isinstance(body, list)
                        else json.dumps(body)
                    ).encode()
                )

        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in self.models]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.requests.append({**request, "key": self.headers["Authorization"]})
            self.send(*type(self).reply(request))

    with serve(Scripted) as address:
        Scripted.address = f"{address}/v1"
        yield Scripted


@pytest.fixture
def served(server, tiny_stock, tiny_siglip):
    settings = {"event_encoder": tiny_siglip}
    return pipeline("video-qa", model=tiny_stock, model_kwargs=settings, endpoint=server.address, endpoint_timeout=1)


def test_only_the_evidence_is_sent_and_no_backbone_is_loaded(server, served, tmp_path):
    stream = served.watch(scenes(30, 30))
    assert stream.ask("What is shown at 0:40?")["answer"] == "A cat."
    (request,) = server.requests
    assert (request["model"], request["key"], len(pictures_of(request))) == ("served", f"Bearer {KEY}", 4)
    assert request["messages"][0]["content"][-1]["text"].endswith("What is shown at 0:40?")
    assert served.model.backbone is None
    stream.save(tmp_path / "saved.safetensors")
    assert KEY.encode() not in (tmp_path / "saved.safetensors").read_bytes()
    assert KEY not in repr([served, stream, vars(served.endpoint), model_settings(served)])


@pytest.mark.parametrize(
    "reply",
    [
        completion("B", [("A", -3), ("B", -0.1), (" C", -4)]),
        completion("The answer is **B**."),
        completion("It is a dog."),
        completion("Hm", [("Hm", -1), ("B", -2), ("A", -3)]),
    ],
)
def test_options_with_or_without_log_probabilities(server, served, reply):
    server.reply = lambda request: reply
    assert served(scenes(2), "Which?", ["a cat", "a dog", "a cow"])["choice"] == 1


def test_what_a_server_refuses_is_not_sent_again(server, served):
    def reply(request):
        if refused := [name for name in ("logprobs", "max_tokens") if name in request]:
            return refusal(400, f"Unsupported parameter: '{refused[0]}'")
        return refusal(400, "At most 3 image(s) may be provided") if len(pictures_of(request)) > 3 else completion("A")

    server.reply, stream = reply, served.watch(scenes(*[4] * 10))
    assert len(stream.ask("Describe the video.", ["x", "y"])["evidence"]) == 3
    server.requests.clear()
    assert stream.ask("Describe the video.", ["x", "y"])["choice"] == 0
    assert [request["max_completion_tokens"] for request in server.requests] == [256]


def test_one_picture_at_a_time_loses_no_words_and_a_full_context_is_not_remembered(server, served, tmp_path):
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.000\nswordfish\n")
    stream = served.watch(scenes(4), subtitles=tmp_path / "a.vtt")
    for cause, count in (("The context is full", 4), ("At most 1 image(s)", 1)):
        server.reply = lambda request, cause=cause: refusal(400, cause) if pictures_of(request)[1:] else completion("A")
        stream.ask("What is said?", history=[("Hello", "Hi")])
        assert all(word in json.dumps(server.requests[-1]) for word in ("swordfish", "Hello"))
        server.reply = lambda request: completion("A")
        served(scenes(4), "Describe the video.")
        assert len(pictures_of(server.requests[-1])) == count


def test_a_rate_limit_is_waited_out(server, served):
    server.reply = lambda request: refusal(429, "Slow down") if len(server.requests) < 3 else completion("A cat.")
    assert served(scenes(2), "Who?")["answer"] == "A cat."


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request: refusal(429, "Too many images a minute"), "429"),
        (lambda request: refusal(401, f"Incorrect key {KEY[:9]}..."), "refused the key in OPENAI_API_KEY"),
        (lambda request: refusal(500, f"Crashed on {KEY}"), r"Crashed on \*\*\*"),
        (lambda request: time.sleep(1.5) or completion("A"), "timed out"),
        (lambda request: (200, {"hello": 1}), "not in OpenAI's form"),
        (lambda request: completion("I cannot say."), "none of A, B"),
    ],
)
def test_a_failure_is_named_and_loses_nothing(server, served, reply, cause):
    served.endpoint._client.max_retries, stream = 1, served.watch(scenes(3))
    stream.ask("Who is there?")
    conversation, server.reply = stream.conversation, reply
    with pytest.raises(endpoint.EndpointError, match=cause) as raised:
        stream.ask("Which?", ["x", "y"])
    assert KEY[:9] not in str(raised.value)
    assert stream.conversation is conversation
    server.reply = lambda request: completion("B")
    assert stream.ask("Which?", ["x", "y"])["choice"] == 1


def test_an_answer_is_streamed_and_a_broken_one_is_no_answer(server, served):
    chunks = [{"choices": [{"delta": {"content": text}}]} for text in ("A", " cat.")]
    server.reply = lambda request: (200, [*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}])
    streamer = TextIteratorStreamer(served.tokenizer, skip_prompt=True, timeout=5)
    assert served(scenes(2), "Who?", streamer=streamer)["answer"] == "".join(streamer) == "A cat."
    server.reply = lambda request: (200, chunks)
    with pytest.raises(endpoint.EndpointError, match="broke off"):
        served(scenes(2), "Who?", streamer=streamer)


def test_the_command_and_the_choice_of_a_model(server, checkpoint, tmp_path, capsys):
    server.models, video = ["one", "two"], write_video(tmp_path / "a.mp4", scenes(2), rate=1)
    words = ["ask", str(video), "Who?", "--model", checkpoint, "--endpoint", server.address]
    with pytest.raises(SystemExit, match="endpoint_model: one, two"):
        main(words)
    main([*words, "--endpoint-model", "two"])
    assert capsys.readouterr().out.startswith("A cat.")
    assert server.requests[-1]["model"] == "two"


@pytest.fixture
def llama_cpp():
    if not (shutil.which("llama-server") and (files := os.environ.get("VIDEOSCAFFOLD_GGUF"))):
        pytest.skip("this needs llama-server, and VIDEOSCAFFOLD_GGUF=MODEL.gguf,MMPROJ.gguf of a SmolVLM2")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, (model, projector) = free.getsockname()[1], files.split(",")
    words = ["-m", model, "--mmproj", projector, "--host", "127.0.0.1", "--port", str(port), "-c", "8192"]
    with subprocess.Popen(["llama-server", *words], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
        process.terminate()


@pytest.mark.pretrained
def test_a_real_server(llama_cpp):
    stream = pipeline("video-qa", endpoint=llama_cpp).watch(SAMPLE)
    streamer = TextIteratorStreamer(stream.processor.tokenizer, skip_prompt=True)
    assert "orange" in stream.ask("What colour is the astronaut's suit?", streamer=streamer)["answer"].lower()
    assert "orange" in "".join(streamer).lower()
    assert stream.ask("Which animal is shown?", ["a horse", "a dog", "a cat"])["choice"] == 2
    assert stream.ask("When does it appear?")["answer"] == "From 0:10 to 0:15."
    cat = stream.memory.pictures.moments[12]
    assert [stream.reader.sees(stream.memory, cat, text) for text in ("a cat", "a bus")] == [True, False]
