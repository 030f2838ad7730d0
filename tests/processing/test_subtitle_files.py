import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoscaffold.processing.media.subtitles import Line, read_subtitles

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


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text):
        path.write_text(text, encoding="utf-8")
        return read_subtitles(path)

    path = tmp_path_factory.mktemp("subtitles") / "a"
    return read


def file_of(cues, is_webvtt):
    """Cues are (start, end, text), within the first minute."""
    blocks = [f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n" for start, end, text in cues]
    return "WEBVTT\n\n" + "".join(blocks) if is_webvtt else "".join(f"{n}\n{b}" for n, b in enumerate(blocks, 1))


@pytest.mark.parametrize("is_webvtt", [False, True])
@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("whisk <00:00:01.300>until<00:01.600><c> smooth</c>", "whisk until smooth"),
        ("<v.loud Ann>Hi</v><v Bob>Ho", "Hi Ho"),
        ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp></ruby>字", "漢(かん)字"),
        ('{\\an8}<font color="red"><B>Run</B></font><br>now\\Nplease', "Run now please"),
        ("&lt;i&gt; &amp;amp; this&not&nbsp;that", "<i> &amp; this&not that"),
        ("one\n\ntwo", "one two"),
        ("The code is\n4711", "The code is 4711"),
        *(
            (text, text)
            for text in (
                "if a <b and c> d, I <3 <Enter>",
                "the set {1, 2} and {laughs}",
                "from 00:00:01,000 to 00:00:02,000",
                "left --> right",
                "NOTE this",
                "C:\\New\\home",
            )
        ),
    ],
)
def test_markup_goes_and_no_text_is_lost(read, is_webvtt, written, said):
    assert read(file_of([(1, 2, written), (5, 6, written)], is_webvtt)) == [(1, 2, said), (5, 6, said)]


@pytest.mark.parametrize(
    "text",
    [
        "1\n0:0:1,5-->0:0:2,0 X1:1 X2:2\n7\n2\n00:00:03:000 -> 00:00:04:000\nb",
        "00:00:01,500 --> 00:00:02,000\n7\n\n00:00:03,000 --> 00:00:04,000\nb",
        "1\n\n00:00:01,500 --> 00:00:02,000\n\n7\n\n\n\n2\n\n00:00:03,000 --> 00:00:04,000\n\nb\n\n",
        "WEBVTT\n\n00:00.000 --> 00:01.000\n\nname\n00:01.500 --> 00:02.000\n7\n00:03.000 --> 00:04.000\nb",
        "5\n00:00:03,000 --> 00:00:04,000\nb\n\n\ufeff1\n00:00:01,500 --> 00:00:02,000\n7\n",
        "WEBVTT\nX-TIMESTAMP-MAP=MPEGTS:900000,LOCAL:00:00:00.000\n\nSTYLE\n::cue { color: red }\n\n"
        "00:01.500 --> 00:02.000 line:0 position:20%\n7\n\n"
        "WEBVTT\nX-TIMESTAMP-MAP=LOCAL:00:00:00.000,MPEGTS:1170000\n\n00:00.000 --> 00:01.000\nb\n\nNOTE the end",
    ],
)
def test_loose_and_joined_files(read, text):
    assert read(text) == [(1.5, 2, "7"), (3, 4, "b")]


def test_a_broken_time_is_named_and_not_taken_for_speech(read):
    with pytest.raises(ValueError, match="line 7 must look like"):
        read(SRT.replace("00:01:02,000", "00:01:O2,000"))


@pytest.mark.parametrize(
    "texts", [["No.", "No.", "No."], ["- Did you?\n- No.", "- No."], ["No.", "No. Never.", "Why?"]]
)
def test_what_is_said_twice_stays_twice(read, texts):
    lines = read(file_of([(t, t + 1, text) for t, text in enumerate(texts)], True))
    assert [line.text for line in lines] == [text.replace("\n", " ") for text in texts]


@given(st.lists(st.sampled_from(["No.", "42", "add two eggs", "add"]), min_size=1, max_size=9), st.booleans())
def test_youtube_s_captions_give_each_row_as_often_as_it_is_said(read, rows, is_webvtt):
    cues = []
    for t, (before, row) in enumerate(zip([" ", *rows], rows, strict=False)):
        cues += [(t, t + 0.99, f"{before}\n{row}"), (t + 0.99, t + 1, f"{row}\n ")]
    assert [(line.start_seconds, line.text) for line in read(file_of(cues, is_webvtt))] == list(enumerate(rows))


@given(st.integers(3, 9), st.integers(1, 4), st.booleans())
def test_rows_that_roll_up_or_grow_word_by_word_are_read_once(read, count, height, by_word):
    rows, screens = [f"row {n} ends" for n in range(count)], []
    for n, row in enumerate(rows):
        stages = ("row", f"row {n}", row) if by_word else (row,)
        screens += ["\n".join([*rows[:n], stage][-height:]) for stage in stages]
    assert [line.text for line in read(file_of([(t, t + 1, s) for t, s in enumerate(screens)], True))] == rows
