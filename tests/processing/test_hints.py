"""The classifier is fitted on each machine, so it is held to shares of clear wordings, and not to single ones."""

import pytest

from videoscaffold.processing import hints
from videoscaffold.processing.hints import hint_for
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import Window

RIGHT_SHARE = 0.85
SUGGESTIVE = {
    "after": [
        "What does she do after the door opens?",
        "What is the cat followed by?",
        "A cat sleeps. What is next?",
        "Where does the man go to after the meeting?",
        "What happens after he is arrested?",
        "Who came in after the light changed?",
        "What comes after the opening scene?",
        "¿Qué pasa después del gol?",
    ],
    "before": [
        "Which scene precedes the one with the boat?",
        "What is followed by the cat?",
        "Which scene does the cat come after?",
        "What do we see just before the train leaves?",
    ],
    "first": ["What colour is the first car?", "Which animal appears first?"],
    "last": ["Which is shown after all the others?", "Who is the last person to enter?"],
    "start": ["How does the video begin?", "What is in the opening shot?"],
    "end": [
        "Who is there towards the end?",
        "What is happening now?",
        "What's on screen at the moment?",
        "Currently, who is there?",
        "Who is in the latest frame?",
    ],
    "count": ["How often does the cat appear after 2:00?", "How many times is the logo shown?"],
    "repeats": ["How many times does the man jump?"],
    "whole": ["Summarise the video.", "What is this video about?"],
    "when": [
        "When does the dog appear?",
        "At what point in the video do we see a red car?",
        "Can you tell me when the giraffe appears?",
        "When does the dog last appear after 2:30?",
        "Wann ist der Hund zu sehen?",
    ],
    "happens": ["When does the shop open?"],
}
PLAIN = [
    "How many paper clips are on the desk?",
    "Who goes into the kitchen?",
    "Which part does the mechanic replace?",
    "Who is the dog following?",
    "How many cups are there?",
    "What is next to the cat?",
    "What is his last name?",
    "How long does the song last?",
    "Which of the following animals is shown?",
    "Who is looking after the baby?",
    "Does the cat come before or after the dog?",
    "How do the first and last scenes differ?",
    "Watch closely before answering. What colour is the dog?",
    "What is at the end of the table?",
    "Is it brighter at the start than at the end?",
    "Describe the video. Put a title at the end.",
    "Who won at the 100m race?",
    "Now, what colour is the dog?",
    "What has happened up to now?",
    "What is he holding at the moment when the bell rings?",
    "Does the clock show 2:30?",
    "Is this from the 90s?",
    "When the dog jumps, what does she do?",
    "What time does the clock show?",
    "What time is it on the clock?",
    "Which animal is seen in close view?",
]
WINDOWS = {
    "What is shown at 2:30?": Window(150, is_instant=True),
    "What is there at the 45-second mark?": Window(45, is_instant=True),
    "What was there 10 seconds ago?": Window(-10, is_instant=True),
    "What happens between 1:00 and 1:20?": Window(60, 80),
    "Who is in the first 30 seconds?": Window(0, 30),
    "What happens in the last minute?": Window(-60),
    "What happens after 3:00?": Window(180),
    "Was passiert bei 1:10?": Window(70, is_instant=True),
}
SUBJECTS = {
    "When does the dog appear?": "dog",
    "At what point in the video do we see a red car?": "red car",
    "Tell me, when is the man opening the door?": "man opening the door",
    "How far into the clip does it rain?": "rain",
    "When does the dog last appear after 2:30?": "dog",
    "Which scene precedes the one with the boat?": "boat",
    "How many times is the logo shown?": "logo",
}
FOLLOW_UPS = ["What color is it?", "When does it appear?", "Why?", "And then?", "Is it moving?", "Where are they?"]


def assert_mostly(texts, is_right):
    wrong = {text: hint for text in texts if not is_right(text, hint := hint_for(Question(text)))}
    assert len(wrong) <= (1 - RIGHT_SHARE) * len(texts), wrong


def test_wordings_of_order_and_time_are_understood():
    intents = {text: intent for intent, texts in SUGGESTIVE.items() for text in texts}
    assert_mostly(intents, lambda text, hint: hint.intent == intents[text])


def test_what_only_looks_like_order_or_time_narrows_nothing():
    assert_mostly(PLAIN, lambda _, hint: not hint.is_sure or (hint.intent in ("plain", "whole") and not hint.window))


def test_named_times_are_windows_and_no_order():
    assert_mostly(WINDOWS, lambda text, hint: (hint.intent, hint.window) == ("plain", WINDOWS[text]))


def test_the_subject_is_cut_out_of_the_question():
    assert_mostly(SUBJECTS, lambda text, hint: SUBJECTS[text] in hint.subject and len(hint.subject) < 0.7 * len(text))


def test_follow_ups_are_told_from_questions_that_stand_alone():
    assert_mostly([*FOLLOW_UPS, *PLAIN[:6], *SUGGESTIVE["when"]], lambda t, hint: hint.follows == (t in FOLLOW_UPS))


def test_a_question_with_options_never_asks_when():
    assert hint_for(Question("When does the dog appear?", ("at night", "by day"))).intent not in ("when", "happens")


def test_without_its_encoder_a_question_is_plain_and_its_time_is_doubted(tmp_path):
    with pytest.warns(UserWarning, match="cannot be loaded"):
        hint = hint_for(Question("What comes after 0:30?"), cache_dir=str(tmp_path), local_files_only=True)
    assert hint == hints.Hint("plain", "What comes after 0:30?", Window(30), is_sure=False)
