import re

import pytest
from support import ROOT

from videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold import configuration
from videoscaffold.processing import processor

PAGES = [ROOT / "README.md", ROOT / "docs" / "usage.md", ROOT / "docs" / "streams.md"]


@pytest.mark.pretrained
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in VideoScaffoldConfig().settings if f"`{name}`" not in page] == ["format_version"]


def test_the_model_and_the_processor_agree_on_the_event_encoder():
    assert processor.DEFAULT_EVENT_ENCODER == configuration.DEFAULT_EVENT_ENCODER
