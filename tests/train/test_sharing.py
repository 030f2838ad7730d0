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


def hub(repos):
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
            if found := re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", path):
                repo, revision, name = found.groups()
                if revision not in ("main", commit_of(repo)):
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


def test_a_model_and_an_adapter_go_to_the_hub_and_back(checkpoint, data, tmp_path):
    repos = defaultdict(dict)
    with serve(hub(repos)) as address:
        hub_settings = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path / "home"),
            "HF_TOKEN": "hf_test",
            "HF_HUB_DISABLE_XET": "1",
        }
        command = [sys.executable, "-c", SHARE_AND_LOAD, checkpoint, data, tmp_path / "out", SAMPLE]
        done = subprocess.run(command, env=os.environ | hub_settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    local, shared, local_adapter, shared_adapter = json.loads(done.stdout.splitlines()[-1])
    assert local == shared != local_adapter == shared_adapter

    cards = {name: ModelCard(files["README.md"].decode()) for name, files in repos.items() if files}
    assert cards["someone/adapter"].data.base_model == "someone/whole"
    assert 'pipeline("video-qa", model="someone/whole")' in cards["someone/whole"].text
    assert all(str(tmp_path.parent) not in card.content for card in cards.values())
    assert not [name for files in repos.values() for name in files if name.endswith((".py", ".bin", ".pt"))]
