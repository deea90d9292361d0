"""The report and the comparison explain their scores, name the winner, and fit a phone."""

import html
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.commands import zoo_command
from zoo import evaluation
from zoo.evaluation.metrics import depth
from zoo.reporting import comparison, glossary, run_files, tables
from zoo.reporting.embedding import to_data_url
from zoo.reporting.page import Page

LONG_NAME = "Chroicocephalus_ridibundus_in_its_second_winter_plumage"


def write_run(folder, scores, data="photos", val=None, fingerprint=None, **details):
    folder.mkdir()
    settings = {"format_version": 1, "recipe": "detection", "data": {"dir": f"/{data}"}}
    documents = {
        "config.yaml": settings | {"model": {"name": folder.name}},
        "best.json": {
            **scores,
            "epoch": 1,
            "images": 9,
            "provenance": {"fingerprint": fingerprint},
        },
        "details.json": {"main_score": next(iter(scores)), "headlines": list(scores), **details},
        "data_report.json": {"splits": {"val": {"classes": val or {"cat": 20}}}},
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    return run_files.summary(folder, folder.name)


def marked(runs, score):
    cells = comparison.tables(runs)["Results"][score]
    return [run.name for run, cell in zip(runs, cells, strict=True) if cell.is_best]


def report_of(names, **details):
    by_class = {name: number / len(names) for number, name in enumerate(names)}
    columns = {f"{key}_per_class": by_class for key in ("threshold", "precision", "recall")}
    scores = {"ap": 0.5, "ar100": 0.6, "images": 9, "per_class": by_class, **columns}
    scores |= {"per_class_columns": ["threshold", "precision", "recall"], "never_predicted": names}
    details |= {"main_score": "ap", "headlines": ["ap"], "per_class_score": "ap"}
    data = {"splits": {split: {"classes": dict.fromkeys(names, 3)} for split in ("train", "val")}}
    return Page(LONG_NAME, f"zoo {LONG_NAME}", "", [], scores, {}, details, data, {})


def test_the_command_marks_the_winner_in_the_terminal_and_the_page(tmp_path):
    write_run(tmp_path / "a", {"ap": 0.4, "ap50": 0.9})
    write_run(tmp_path / "<b>", {"ap": 0.5, "ap50": 0.8})
    printed = zoo_command("compare", tmp_path / "a", tmp_path / "<b>", f"--html={tmp_path}/c.html")
    rows = [line.split() for line in printed.splitlines()]
    assert ["ap", "0.400", "0.500*"] in rows and ["ap50", "0.900*", "0.800"] in rows
    page = (tmp_path / "c.html").read_text()
    for text in f"Winner: {tmp_path / '<b>'}, with ap 0.500", glossary.meaning("ap"):
        assert text in printed and html.escape(text) in page
    assert page.count('class="best"') == 2


@pytest.mark.parametrize(
    ("score", "details", "winner"),
    [
        *((score, {}, "low") for score in ("kid", "frechet_distance", "l1", "abs_rel", "loss")),
        *((score, {}, "high") for score in ("depth_inliers", "mean_iou", "accuracy", "dvpq")),
        ("miscounts", {"directions": {"miscounts": "min"}}, "low"),
    ],
)
def test_a_lower_error_wins(score, details, winner, tmp_path):
    values = {"low": 0.1, "high": 0.2}
    runs = [write_run(tmp_path / name, {score: each}, **details) for name, each in values.items()]
    assert marked(runs, score) == [winner]
    assert comparison.verdicts(runs) == [f"Winner: {winner}, with {score} {values[winner]:.3f}"]


def test_equal_scores_tie_and_a_lone_run_wins_nothing(tmp_path):
    values = {"a": 0.5001, "b": 0.4999, "c": 0.3}
    runs = [write_run(tmp_path / name, {"ap": value}) for name, value in values.items()]
    assert marked(runs, "ap") == ["a", "b"] and marked(runs[:2], "ap") == []
    assert (
        comparison.verdicts(runs) == comparison.verdicts(runs[:2]) == ["Tie: a, b, with ap 0.500"]
    )
    assert marked(runs[:1], "ap") == comparison.verdicts(runs[:1]) == []


def test_boxes_decide_between_a_model_with_masks_and_one_without(tmp_path):
    with_masks = write_run(tmp_path / "masks", {"mask_ap": 0.9, "ap": 0.4}, fingerprint="1")
    runs = [with_masks, write_run(tmp_path / "boxes", {"ap": 0.5}, fingerprint="2")]
    assert comparison.verdicts(runs) == ["Winner: boxes, with ap 0.500"]
    assert marked(runs, "mask_ap") == []


@pytest.mark.parametrize("other", [{"data": "elsewhere"}, {"val": {"cat": 21}}])
def test_runs_on_other_data_do_not_compete(other, tmp_path):
    runs = [write_run(tmp_path / "a", {"ap": 0.4}), write_run(tmp_path / "b", {"ap": 0.9}, **other)]
    assert marked(runs, "ap") == [] and "No winner" in comparison.as_text(runs)
    assert 'class="badge"' not in comparison.as_page(runs)
    runs.append(write_run(tmp_path / "c", {"ap": 0.5}))
    assert marked(runs, "ap") == ["c"]
    assert comparison.verdicts(runs)[0] == "Winner on data 1: c, with ap 0.500"


def test_a_copy_of_the_data_is_the_same_and_an_edited_label_is_not(tmp_path):
    runs = [
        write_run(tmp_path / "first", {"ap": 0.4}, fingerprint="1"),
        write_run(tmp_path / "copy", {"ap": 0.5}, data="elsewhere", fingerprint="1"),
        write_run(tmp_path / "edited", {"ap": 0.9}, fingerprint="2"),
    ]
    assert marked(runs, "ap") == ["copy"]


def test_the_scores_of_every_evaluator_are_explained():
    kinds = [getattr(evaluation, name) for name in evaluation.__all__ if name.endswith("Evaluator")]
    names = {name for kind in kinds for name in getattr(kind, "directions", ())}
    names |= {kind.image_score for kind in kinds if hasattr(kind, "image_score")}
    names |= {*depth.depth_scores(np.ones(depth.SUMS)), "ar300", "mask_ar_small", "rq_stuff"}
    names |= {"aq", "stq_iou", "vpq_3", "dvpq_0.25", "dstq", "best_f1", "best_f1_threshold"}
    assert glossary.meanings(names).keys() == names and glossary.meaning("miscounts") == ""
    for kind in kinds:
        for name, direction in getattr(kind, "directions", {}).items():
            assert ("lower is better" in glossary.meaning(name)) == (direction == "min")
            assert glossary.direction_by_name(name) == direction

    page = report_of(["cat"])
    for name in "ap", "ar100", "threshold", "precision", "recall":
        assert glossary.meaning(name) in html.unescape(page.html())
    assert glossary.meaning("ap") in tables.score_table(page.scores, "ap")


def test_pages_and_tables_of_very_many_classes_show_the_worst():
    names = [f"class {number}" for number in range(10_000)]
    cells = [[n, n, 3] for n in range(10_000)] + [[n, n + 5000, n] for n in range(1, 5000)]
    curves = dict.fromkeys(names, (1.0,) * 101)
    page = report_of(names, confusion_cells=cells, precision=curves)
    text = page.html()
    listed, confused = text.split("<h2>Confusion")
    assert len(text) < 1_000_000 and ">class 0 " in listed and "class 9999" not in listed
    assert "class 4999<" in confused and "class 9999<" in confused and ">100<" in confused
    for table in (
        tables.score_table(page.scores, "ap"),
        tables.count_table(page.data["splits"], "images"),
    ):
        assert len(table.splitlines()) < 220 and "of 10,000" in table
    assert len(tables.per_class_csv(page.scores, "ap").splitlines()) == 10_001


def test_a_dense_and_a_sparse_confusion_matrix_give_one_page():
    dense = report_of(["a", "b", "c"], confusion=[[3, 1, 0], [0, 0, 0], [0, 2, 0]]).html()
    cells = [[0, 0, 3], [0, 1, 1], [2, 1, 2]]
    assert dense == report_of(["a", "b", "c"], confusion_cells=cells).html() and ">75<" in dense


@pytest.mark.slow(part="serving")
def test_the_pages_fit_a_phone(tmp_path):
    if not (program := os.environ.get("ZOO_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("No chromium; set ZOO_TEST_BROWSER")
    names = ["motorbike", LONG_NAME, *(f"class {number}" for number in range(30))]
    figure = {
        "name": 2 * LONG_NAME,
        "score": 0.5,
        "picture": to_data_url(Image.new("L", (1300, 9))),
    }
    report = report_of(
        names,
        confusion=np.ones((32, 32), int).tolist(),
        precision=dict.fromkeys(names, (1.0,) * 101),
        mistakes=[
            {
                "class": LONG_NAME,
                **{k: {"count": 9, "shown": [figure] * 6} for k in ("misses", "false_alarms")},
            }
        ],
        worst=[figure],
        image_score="F1",
    )
    runs = [write_run(tmp_path / f"{LONG_NAME}{n}", {"ap": n / 10}) for n in range(6)]
    broken_words = """cells => cells.filter(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell.firstChild);
        const isShort = /^\\S{1,12}\\s?$/.test(cell.firstChild.textContent);
        return isShort && range.getClientRects().length > 1;
    }).map(cell => cell.textContent)"""
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page(offline=True)
        for content in report.html(), comparison.as_page(runs):
            page.set_content(content.replace("<details>", "<details open>"))
            for width in 320, 375, 1200:
                page.set_viewport_size({"width": width, "height": 700})
                assert page.evaluate("document.documentElement.scrollWidth") == width
                assert (
                    page.locator("tbody div:not(:empty):not(.bar)").evaluate_all(broken_words) == []
                )
                page.locator(".scroll").first.evaluate("table => table.scrollLeft = 1e6")
                row = page.locator("tbody tr").first
                first, last = (row.locator(cell).last.bounding_box() for cell in ("th", "td"))
                assert 0 <= first["x"] < first["x"] + first["width"] <= last["x"] + 1
                assert last["x"] + last["width"] <= width
