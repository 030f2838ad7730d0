from videoscaffold.processing.subtitles import Line, excerpt, search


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
