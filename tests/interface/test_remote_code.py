"""A checkpoint names its classes, so it loads where the package has not been imported."""

import subprocess
import sys
from pathlib import Path

LOAD = """
import sys
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor, pipeline
folder, copy, first = sys.argv[1:]
assert "videoscaffold" not in sys.modules
if first == "model":
    model = AutoModelForImageTextToText.from_pretrained(folder, trust_remote_code=True)
    assert type(model).__name__ == "VideoScaffoldForConditionalGeneration"
    assert type(AutoModel.from_pretrained(folder, trust_remote_code=True)).__name__ == "VideoScaffoldModel"
    assert type(AutoProcessor.from_pretrained(folder, trust_remote_code=True)).__name__ == "VideoScaffoldProcessor"
qa = pipeline("video-qa", model=folder, trust_remote_code=True)
qa.save_pretrained(copy)
import numpy
print(qa(numpy.zeros((2, 64, 64, 3), "uint8"), "Which?", ["left", "right"])["answer"])
"""


def run(code, *args):
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True)


def test_it_loads_without_an_import_and_saves_no_source(checkpoint, tmp_path):
    for first in ("model", "pipeline"):
        done = run(LOAD, checkpoint, tmp_path / first, first)
        assert done.stdout.strip() in ("left", "right"), done.stderr
        assert [file.name for file in Path(tmp_path / first).rglob("*.py")] == ["videoscaffold_classes.py"]


def test_without_the_package_the_error_says_how_to_install_it(checkpoint):
    hidden = "import sys; sys.modules['videoscaffold'] = None; import transformers"
    done = run(f"{hidden}; transformers.AutoModel.from_pretrained(sys.argv[1], trust_remote_code=True)", checkpoint)
    assert "In a clone of the VideoScaffold project, run: pip install ." in done.stderr.splitlines()[-1]
    assert "pip install videoscaffold" not in done.stderr
