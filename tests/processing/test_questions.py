import pytest

from videoscaffold.processing.questions import LETTERS, MAX_CHARACTERS, Question


@pytest.mark.parametrize(
    "typed",
    [
        "Which is it? A. a cat B. a big dog",
        "Which is it?\nA) a cat\nB) a big dog\nAnswer with the letter.",
        "Question: Which is it?\r\nOptions:\r\n(A) a cat\r\n(B) a big dog\r\n",
        "Which is it? (a) a cat, or (b) a big dog?",
        "Which is it?\n1. a cat\n2. a big dog",
        "Which is it?\n- a cat\n- a big dog",
    ],
)
def test_typed_options_equal_given_ones(typed):
    parsed, given = Question.parse(typed), Question.parse("Which is it?", ["a cat", "a big dog"])
    assert (parsed.prompt, parsed.queries) == (given.prompt, given.queries)


@pytest.mark.parametrize(
    "text",
    [
        "Does she follow plan A. Or plan B. I cannot tell.",
        "Two things: 1. What is he wearing? 2. Where is he?",
        "Please do this:\n1. Describe the video\n2. Give it a title",
        "Describe: (a) the people (b) the setting.",
        "What is in the video?\n- be brief\n- use French",
        "Is Plan (A) cheaper than Plan (B)?",
        "Is the score 1:2 or 2:1?",
    ],
)
def test_other_lists_are_not_options(text):
    assert Question.parse(text) == Question(text)


def test_labelled_options_are_not_labelled_twice():
    assert "\nA. a cat\nB. a dog\n" in Question.parse("Which?", ["A. a cat", "B. a dog"]).prompt


@pytest.mark.parametrize(("text", "options"), [("", None), (None, None), ("Which?", "ab"), ("Which?", ["one"])])
def test_bad_questions_are_refused(text, options):
    with pytest.raises(ValueError, match="must be"):
        Question.parse(text, options)


@pytest.mark.parametrize("keys", ["BA", "ba", ("(B)", "(A)"), (2, 1), (1, 0)])
def test_options_in_a_dict_are_ordered_by_their_keys(keys):
    assert Question.parse("Which?", dict(zip(keys, ["a dog", "a cat"], strict=True))).options == ("a cat", "a dog")


@pytest.mark.parametrize("keys", ["AC", "Aa", ("cat", "dog"), (0, 2)])
def test_a_dict_whose_keys_give_no_order_is_refused(keys):
    with pytest.raises(ValueError, match="keys of options"):
        Question.parse("Which?", dict.fromkeys(keys, "x"))


@pytest.mark.parametrize("separator", [" ", "\n"])
@pytest.mark.parametrize("labels", [[*LETTERS, "AA"], [*LETTERS.lower(), "aa"], range(1, 28), [*LETTERS, "A"]])
def test_26_typed_options_are_read_and_one_more_is_refused(labels, separator):
    lines = ["Which?", *(f"{label}. thing{index}" for index, label in enumerate(labels))]
    assert Question.parse(separator.join(lines[:-1])).options == tuple(f"thing{index}" for index in range(26))
    with pytest.raises(ValueError, match="at most 26 options"):
        Question.parse(separator.join(lines))


def test_a_27th_option_is_refused_in_our_own_wording_too():
    prompt = Question.parse("Which?", list(LETTERS.lower())).prompt
    assert len(Question.parse(prompt).options) == 26
    with pytest.raises(ValueError, match="at most 26 options"):
        Question.parse(prompt.replace("Z. z", "Z. z\nAA. more"))


def test_the_limit_on_length_is_stated_and_counts_the_options():
    assert len(Question.parse("x" * MAX_CHARACTERS).stem) == MAX_CHARACTERS
    for text, options in (("x" * (MAX_CHARACTERS + 1), None), ("x" * (MAX_CHARACTERS - 1), ["y", "z"])):
        with pytest.raises(ValueError, match=f"at most {MAX_CHARACTERS} characters, got {MAX_CHARACTERS + 1}"):
            Question.parse(text, options)


def test_a_run_of_spaces_as_long_as_the_limit_is_read():
    assert Question.parse("Which? A. x" + " " * (MAX_CHARACTERS - 20) + "y B. z").options == ("x y", "z")
