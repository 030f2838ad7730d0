import pytest

from videoscaffold.processing.subtitles import Line, excerpt, read_subtitles, search

SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>Café</i> & tea\nfor two\n\n2\n00:01:00,000 --> 00:01:02,000\n42\n"
VTT = (
    "WEBVTT - a title\n\nNOTE made by hand\n\nfirst\n00:01.000 --> 00:02.500 align:start\n"
    "<v Host>Café &amp; <00:01.500>tea</v>\nfor two\n\nNOTE another\n\nsecond\n01:00.000 --> 01:02.000\n42\n"
)
LINES = [Line(1, 2.5, "Café & tea for two"), Line(60, 62, "42")]


@pytest.mark.parametrize("text", [SRT, VTT])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_both_formats_however_they_were_saved(tmp_path, text, encoding, newline):
    path = tmp_path / "subtitles.txt"
    path.write_text(text, encoding=encoding, newline=newline)
    assert read_subtitles(path) == LINES


@pytest.mark.parametrize(
    ("data", "cause"), [(SRT.encode("cp1252"), "not UTF-8"), (b"hello", "no SRT"), (b"", "no SRT")]
)
def test_unreadable_files_name_the_cause(tmp_path, data, cause):
    (tmp_path / "a.srt").write_bytes(data)
    with pytest.raises(ValueError, match=rf"a\.srt: .*{cause}"):
        read_subtitles(tmp_path / "a.srt")


def test_rare_words_count_for_more_and_common_ones_for_nothing():
    lines = [
        Line(t, t + 1, text) for t, text in enumerate(["the door is red", "a door", "the passwords", "what is the"])
    ]
    assert [heard.line.start_seconds for heard in search(lines, "What is the door's password?", 9)] == [2, 0, 1]


def test_an_excerpt_is_bounded_and_near():
    lines = [Line(t, t + 1, f"line {t} " + "x" * 500) for t in range(100)]
    text = excerpt(lines, [50.5])
    assert "[0:50] line 50" in text
    assert "line 45" not in text
    assert len(text) < 2200
