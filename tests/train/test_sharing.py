"""Uploads to, and downloads from, a stand-in for the Hub's HTTP API on loopback."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit

from huggingface_hub import ModelCard
from support import SAMPLE, serve

SHARE_AND_LOAD = """
import json, sys
import videoscaffold
from transformers import pipeline
from videoscaffold.cli import main

checkpoint, data, output, video = sys.argv[1:]
pipeline("video-qa", model=checkpoint).push_to_hub("someone/whole")
place = ["--data", data, "--output_dir", output, "--cache_videos", "false"]
sharing = ["--push_to_hub", "--hub_model_id", "someone/adapter"]
main(["train", "--model", "someone/whole", "--max_steps", "3", "--learning_rate", "0.02", *place, *sharing])
names = (checkpoint, "someone/whole", output, "someone/adapter")
print(json.dumps([pipeline("video-qa", model=name)(video, "Which?", max_new_tokens=6)["answer"] for name in names]))
"""

SHARE_WITH_KEYWORDS = """
import json, sys
import videoscaffold
from transformers import pipeline

qa = pipeline("video-qa", model=sys.argv[1])
qa.push_to_hub("someone/sharded", tags=["pets"], max_shard_size="2MB", commit_message="Share")
try:
    qa.push_to_hub("someone/mistyped", tgas=["pets"])
except TypeError as error:
    same = pipeline("video-qa", model="someone/sharded").model.lm_head.weight.equal(qa.model.lm_head.weight)
    print(json.dumps([str(error), same]))
"""

LOAD_PRIVATE = """
import json, os, sys
import videoscaffold
from transformers import pipeline
from videoscaffold.cli import main

siglip, cache, data, output = sys.argv[1:]
settings = {"event_encoder": siglip, "cache_dir": cache}
qa = pipeline("video-qa", model="someone/stock", token="hf_own", revision="v2", model_kwargs=dict(settings))
settings["token"] = "hf_own"
words = ["--model", "someone/stock", "--model_revision", "v2", "--settings", json.dumps(settings)]
main(["train", *words, "--max_steps", "1", "--data", data, "--output_dir", output, "--cache_videos", "false"])
print(json.dumps(qa.processor.family))
"""


def hub(repos, token=None, branch="main"):
    def commit_of(repo):
        return hashlib.sha1(repr((repo, sorted(repos[repo].items()))).encode()).hexdigest()

    class Hub(BaseHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def reply(self, body, status=200, **headers):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(data)}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        def do_POST(self):
            body, host = self.rfile.read(int(self.headers["Content-Length"])), f"http://{self.headers['Host']}"
            if self.path == "/api/repos/create":
                repos.setdefault("{organization}/{name}".format(**json.loads(body)), {})
                return self.reply({"url": "{}/{organization}/{name}".format(host, **json.loads(body))})
            if "/preupload/" in self.path:
                files = json.loads(body)["files"]
                return self.reply(
                    {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
                )
            if found := re.match(r"/api/models/(.+)/commit/", self.path):
                files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
                repos[found[1]].update({file["path"]: base64.b64decode(file["content"]) for file in files})
                commit = commit_of(found[1])
                return self.reply({"commitUrl": f"{host}/{found[1]}/commit/{commit}", "commitOid": commit})
            return self.reply({})

        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            if token and self.headers["Authorization"] != f"Bearer {token}":
                return self.reply({}, 401, X_Error_Code="RepoNotFound")
            if found := re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", path):
                repo, revision, name = found.groups()
                if revision not in (branch, commit_of(repo)):
                    return self.reply({}, 404, X_Error_Code="RevisionNotFound")
                if (data := repos[repo].get(name)) is not None:
                    return self.reply(data, ETag=hashlib.sha1(data).hexdigest(), X_Repo_Commit=commit_of(repo))
            elif found := re.fullmatch(r"/api/models/([^/]+/[^/]+)(/revision/.+|/tree/[^/]+)?", path):
                files = repos[found[1]]
                if "/tree/" in path:
                    return self.reply(
                        [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
                    )
                return self.reply(
                    {"id": found[1], "sha": commit_of(found[1]), "siblings": [{"rfilename": name} for name in files]}
                )
            return self.reply({}, 404, X_Error_Code="EntryNotFound")

        do_HEAD = do_GET

    return Hub


def run_against(handler, script, *arguments, home, token="hf_test"):
    """What the script prints last, as JSON."""
    with serve(handler) as address:
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(home), "HF_TOKEN": token, "HF_HUB_DISABLE_XET": "1"}
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


def test_a_model_and_an_adapter_go_to_the_hub_and_back(checkpoint, data, tmp_path):
    repos = defaultdict(dict)
    local, shared, local_adapter, shared_adapter = run_against(
        hub(repos), SHARE_AND_LOAD, checkpoint, data, tmp_path / "out", SAMPLE, home=tmp_path / "home"
    )
    assert local == shared != local_adapter == shared_adapter

    cards = {name: ModelCard(files["README.md"].decode()) for name, files in repos.items() if files}
    assert cards["someone/adapter"].data.base_model == "someone/whole"
    assert 'pipeline("video-qa", model="someone/whole")' in cards["someone/whole"].text
    assert all(str(tmp_path.parent) not in card.content for card in cards.values())
    code = {name for files in repos.values() for name in files if name.endswith((".py", ".bin", ".pt"))}
    assert code == {"videoscaffold_classes.py"}


def test_tags_and_shards_are_uploaded_and_an_unknown_keyword_makes_no_repository(checkpoint, tmp_path):
    repos = defaultdict(dict)
    error, is_same = run_against(hub(repos), SHARE_WITH_KEYWORDS, checkpoint, home=tmp_path)
    assert ("'tgas'" in error, "someone/mistyped" in repos, is_same) == (True, False, True)
    files = repos["someone/sharded"]
    assert "pets" in ModelCard(files["README.md"].decode()).data.tags
    assert len([name for name in files if name.endswith(".safetensors")]) > 1


def test_a_private_stock_backbone_is_loaded_by_its_token_revision_and_cache(tiny_stock, tiny_siglip, data, tmp_path):
    repos = defaultdict(dict, {"someone/stock": {file.name: file.read_bytes() for file in Path(tiny_stock).iterdir()}})
    arguments, home = (tiny_siglip, tmp_path / "cache", data, tmp_path / "out"), tmp_path / "home"
    assert run_against(hub(repos, "hf_own", "v2"), LOAD_PRIVATE, *arguments, home=home) == "smolvlm"
    assert (tmp_path / "out" / "adapter_model.safetensors").exists()
    assert list(tmp_path.glob("cache/models--someone--stock/snapshots/*/tokenizer.json"))
    assert not list(home.rglob("models--someone--stock"))
