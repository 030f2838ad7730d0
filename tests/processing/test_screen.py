"""The real OCR models, on drawn slides."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import slide

from videoscaffold.processing.screen import ocr
from videoscaffold.processing.screen.pages import Page, Piece
from videoscaffold.processing.screen.reading import ScreenReader

PLAN = {"title": "Harvest plan", "rows": ["Pick the apples early", "Store them in the cellar"]}
PRICES = {"title": "Market prices", "rows": ["Fruit\tPrice\tStock", "Plums\t4.25\t7", "Pears\t3.10\t52"]}


@pytest.fixture
def readings(monkeypatch):
    """How many runs of text each reading took."""
    counts, read = [], ocr.read
    monkeypatch.setattr(ocr, "read", lambda pixels, boxes, n: counts.append(len(boxes)) or read(pixels, boxes, n))
    return counts


def follow(frames, step=1):
    reader, pages, cuts = ScreenReader(1), [], []
    for index, pixels in enumerate(frames):
        seen = reader.see(pixels, index * step)
        pages, cuts = [*pages, *seen.pages], cuts + [index * step] * seen.is_new_slide
    return list({page.start_seconds: page for page in [*pages, *reader.finish(len(frames) * step)]}.values()), cuts


def test_each_slide_is_read_once_with_its_layout_and_is_a_boundary(readings):
    (plan, prices), cuts = follow([slide(**PLAN)] * 5 + [slide(**PRICES)] * 4)
    assert (plan[:2], prices[:2], cuts, sum(readings)) == ((0, 5), (5, 9), [5], 3 + 10)
    assert (plan.title, [row.strip() for row in plan.rows[1:]]) == ("Harvest plan", PLAN["rows"])
    assert [row.strip() for row in prices.rows[1:]] == [row.replace("\t", " | ") for row in PRICES["rows"]]


def test_a_ticking_clock_and_a_moving_cursor_cause_no_reading(readings):
    follow([slide(**PLAN, clock="12:00:00")] * 2)
    alone = len(readings)
    readings.clear()
    pages, cuts = follow([slide(**PLAN, clock=f"12:00:{t:02}", cursor=(300 + t // 3 * 30, 280)) for t in range(30)])
    assert (len(pages), cuts) == (1, [])
    assert len(readings) <= alone


def test_a_bullet_that_is_added_is_read_alone_and_is_unknown_before_it_came(readings):
    (page,), cuts = follow([slide(PLAN["title"], PLAN["rows"][:1])] * 3 + [slide(**PLAN)] * 3)
    assert (cuts, sum(readings), len(page.rows), len(page.until(3).rows)) == ([], 3, 3, 2)


def test_a_figure_that_changes_by_one_digit_makes_a_page_of_its_own():
    pages, _ = follow([slide("Sales", [f"Year 202{year}", "Units sold 410"]) for year in (3, 3, 3, 4, 4, 4)])
    assert [(page.start_seconds, page.rows[1].strip()) for page in pages] == [(0, "Year 2023"), (3, "Year 2024")]


def test_a_frame_that_stands_for_long_is_read_though_it_comes_once():
    pages, _ = follow([slide(**PLAN), slide(**PRICES)], step=20)
    assert [(*page[:2], page.title) for page in pages] == [(0, 20, "Harvest plan"), (20, 40, "Market prices")]


def test_code_keeps_its_indentation():
    (page,), _ = follow([slide("", ["for apple in basket:", "        weigh(apple)", "print(total)"])] * 2)
    assert [row.startswith("  ") for row in page.rows] == [False, True, False]


def test_pictures_without_text_load_no_model(monkeypatch):
    monkeypatch.setattr(ocr, "find", None)
    gravel = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    assert follow([gravel] * 3 + [slide("", [])] * 3 + [gravel[:5, :3]] * 2) == ([], [])


@given(st.permutations([(row, column) for row in range(3) for column in range(3)]), st.randoms())
def test_a_table_s_rows_do_not_depend_on_the_order_or_the_jitter_of_its_cells(cells, random):
    tops = [0.1 * row + random.uniform(-0.01, 0.01) for row, _ in cells]
    pieces = [
        Piece(0.3 * c, top, 0.3 * c + 0.1, top + 0.05, f"{r}{c}", 0) for (r, c), top in zip(cells, tops, strict=True)
    ]
    assert Page(0, 1, pieces).rows == [f"{row}0 | {row}1 | {row}2" for row in range(3)]
