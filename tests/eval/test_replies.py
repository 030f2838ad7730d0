import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoscaffold.processing.replies import normalise, parse_choice, parse_count, parse_spans

OPTIONS = ["a red car", "a dog", "two dogs", "a cat on a mat", "a boat", "a cat"]


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("A", 0),
        ("b.", 1),
        ("**(E)**", 4),
        ("(c) two dogs", 2),
        ("B. a dog", 1),
        ("Answer: F", 5),
        ("The best answer is **D**, because it sits.", 3),
        ("The answer is A.", 0),
        ("A is correct.", 0),
        ("Option B", 1),
        ("I would choose option E", 4),
        ("A man is walking. So it is B.", 1),
        ("A is wrong, and so the answer is C", 2),
        (r"$\boxed{D}$", 3),
        ("A dog", 1),
        ("A dog is running.", 1),
        ("I think there are 2 dogs.", 2),
        ("It shows a cat on a mat.", 3),
        ("A man is walking.", None),
        ("The answer is a man.", None),
        ("I cannot tell.", None),
        ("A or B", None),
        ("(A) or (B)", None),
        ("A, B", None),
        ("A dog and a boat", None),
        ("B-roll of a street", None),
        ("G", None),
        ("", None),
    ],
)
def test_a_choice_is_found_in_a_wordy_reply(reply, index):
    assert parse_choice(reply, OPTIONS) == index


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("Yes.", 0),
        ("No, he is not.", 1),
        ("Yes, no doubt.", 0),
        ("Yes, caption B.", 0),
        ("Nobody knows", None),
        ("A man", None),
    ],
)
def test_yes_and_no(reply, index):
    assert parse_choice(reply, ["yes", "no"]) == index


@given(
    st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=6, unique_by=lambda s: s.strip().casefold())
)
def test_an_option_s_own_text_always_means_that_option(options):
    assert [parse_choice(option, options) for option in options] == list(range(len(options)))


@given(st.text())
def test_no_reply_breaks_a_parser(reply):
    assert parse_choice(reply, OPTIONS) in (None, *range(6))
    assert all(start < end for start, end in parse_spans(reply))
    assert (parse_count(reply) or "0").isdecimal()


@pytest.mark.parametrize(
    ("reply", "spans"),
    [
        ("from 0:12 to 0:19.", [(12, 19)]),
        ("The event happens in the 24.3 - 30.4 seconds", [(24.3, 30.4)]),
        ("Between 3s and 7.5s, and from 1:00:00 to 1:00:02", [(3, 7.5), (3600, 3602)]),
        ("It starts at 4 seconds and ends at 9 seconds.", [(4, 9)]),
        ("[2, 6]", [(2, 6)]),
        ("from 9 to 3", []),
        ("A cat.", []),
    ],
)
def test_spans(reply, spans):
    assert parse_spans(reply) == spans


def test_counts_and_plain_text():
    assert [parse_count(text) for text in ("Three times.", "twice", "12", "2 or 3", "many")] == [
        "3",
        "2",
        "12",
        None,
        None,
    ]
    assert normalise("2.0") == normalise("two") != normalise("2.05")
    assert normalise("The two Dogs!") == normalise("2 dogs") != normalise("-2 dogs")
