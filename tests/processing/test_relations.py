import math

import pytest

from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import Window


@pytest.mark.parametrize(
    ("text", "relation", "direction"),
    [
        ("What does she do after the door opens?", "beside", 1),
        ("Which scene precedes the one with the boat?", "beside", -1),
        ("What is followed by the cat?", "beside", -1),
        ("What is the cat followed by?", "beside", 1),
        ("Which scene does the cat come after?", "beside", -1),
        ("A cat sleeps. What is next?", "beside", 1),
        ("What colour is the first car?", "outermost", -1),
        ("Which is shown after all the others?", "outermost", 1),
        ("How often does the cat appear after 2:00?", "count", 0),
        ("Where does the man go to after the meeting?", "beside", 1),
        ("What happens after he is arrested?", "beside", 1),
        ("Who came in after the light changed?", "beside", 1),
        ("What comes after the opening scene?", "second", 1),
        ("How many times does the man jump?", "repeats", 0),
        ("How many paper clips are on the desk?", "", 0),
        ("Who goes into the kitchen?", "", 0),
        ("Which part does the mechanic replace?", "", 0),
        ("Who is the dog following?", "", 0),
        ("How many cups are there?", "", 0),
        ("What is next to the cat?", "", 0),
        ("What is his last name?", "", 0),
        ("How long does the song last?", "", 0),
        ("What happens in the last minute?", "", 0),
        ("What happens after 3:00?", "", 0),
        ("Which of the following animals is shown?", "", 0),
        ("Who is looking after the baby?", "", 0),
        ("Does the cat come before or after the dog?", "", 0),
        ("How do the first and last scenes differ?", "", 0),
        ("Watch closely before answering. What colour is the dog?", "", 0),
    ],
)
def test_what_a_question_says_about_order(text, relation, direction):
    window = Question(text).window
    assert (window.relation, window.direction) == (relation, direction)


def test_order_holds_inside_a_given_window():
    given = Window(10, 20)
    assert Question("What follows the cat?", given_window=given).window == Window(
        10, 20, direction=1, relation="beside"
    )
    assert Question("Who is there now?", given_window=given).window == Window(10, 20, direction=1, relation="edge")
    assert Question("Who is there now?").window[:3] == (math.inf, math.inf, True)
