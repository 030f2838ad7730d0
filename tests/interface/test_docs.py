import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT

from videoscaffold import VideoScaffoldConfig
from videoscaffold.cli import main
from videoscaffold.modeling_videoscaffold.hub.card import make_card
from videoscaffold.processing.downloads import DEFAULT_BACKBONE

SMALL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Blocks marked `py` or `sh` need a server or a data set, and are not run."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = (part.strip() for block in blocks(page, "bash") for part in re.split(r"\n|&&", block))
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("videoscaffold ")]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.pretrained
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_examples_run(page, clone):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run_on_a_tiny_model(page, clone, checkpoint, capsys):
    for words in commands(page):
        words = [checkpoint if word == SMALL else word for word in words]
        main(words if "--model" in words else [*words, "--model", checkpoint])
        assert capsys.readouterr().out or Path(words[-1]).exists()


@pytest.mark.pretrained
def test_the_model_card_is_the_default_model_s(real_qa):
    card = make_card(real_qa.model, "VideoScaffold", source=DEFAULT_BACKBONE)
    assert card.content.strip() == (ROOT / "model_card.md").read_text(encoding="utf-8").strip()


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in VideoScaffoldConfig().settings if f"`{name}`" not in page] == ["format_version"]
