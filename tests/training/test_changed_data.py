"""Running the same command again after the images or labels have changed on disk."""

import json
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

import zoo
from tests.support import layouts, runs
from tests.support.folders import photo, save
from zoo import data, training
from zoo.config.sections.data import DetectionData
from zoo.data.check.hashes import describe_changes, hash_dataset
from zoo.errors import UserError
from zoo.reporting.run_files import fingerprint_of
from zoo.runs.directory import RunDirectory

SHORT = ("--epochs=2", "--steps_per_epoch=2", "optimizer.ema=0.5")


@pytest.fixture(scope="module")
def original(scenes, tmp_path_factory):
    root = tmp_path_factory.mktemp("changes")
    runs.train(shutil.copytree(scenes, root / "data"), root / "run", *SHORT)
    shutil.copytree(root, backup := tmp_path_factory.mktemp("backup") / "changes")
    return root, backup


@pytest.fixture
def root(original):
    """A finished run and its data, as new copies in the place where the run was made."""
    root, backup = original
    shutil.rmtree(root)
    return shutil.copytree(backup, root, copy_function=shutil.copyfile)


def again(root, *more):
    return runs.train(root / "data", root / "run", *SHORT, *more)


def opened(root, *more):
    flags = runs.flags(root / "data", root / "run", *SHORT, *more)
    with training.Run(runs.segmentation_voc.command_line.parse(flags)) as run:
        return run


def relabel(root, split, count):
    names = (root / f"data/ImageSets/Segmentation/{split}.txt").read_text().split()[:count]
    for name in names:
        mask = np.asarray(Image.open(path := root / f"data/SegmentationClass/{name}.png"))
        save(path, np.where(mask == 255, mask, (mask + 1) % 5).astype(np.uint8))
    return names


def true_score(root, checkpoint):
    scores = zoo.load(root / "run", checkpoint).evaluate(output_dir=root / "scores")
    return pytest.approx(scores["mean_iou"])


def best_score(root):
    return json.loads((root / "run/best.json").read_text())["mean_iou"]


def test_a_fresh_copy_of_the_same_data_changes_nothing(root, caplog):
    before = {name: (root / "run" / name).stat() for name in ("metrics.json", "best.keras")}
    again(root)
    assert "has changed" not in caplog.text and not (root / "run/earlier").exists()
    assert all((root / "run" / n).stat().st_mtime_ns == s.st_mtime_ns for n, s in before.items())


def test_corrected_validation_labels_give_true_scores(root, caplog):
    old_model, old_score = (root / "run/best.keras").read_bytes(), runs.scores(root / "run")
    names = relabel(root, "val", 3)
    _, scores = again(root)
    assert f"3 images have other labels ({', '.join(names)})" in caplog.text
    assert old_score["mean_iou"] != scores["mean_iou"] == true_score(root, "last")
    assert runs.scores(root / "run")["mean_iou"] == scores["mean_iou"]
    assert scores["mean_iou"] <= best_score(root) == true_score(root, "best")
    assert [path.read_bytes() for path in root.glob("run/best_at_step_*")] == [old_model]

    for _ in range(4):  # Five times makes the labels what they were.
        relabel(root, "val", 3)
    again(root)
    assert runs.scores(root / "run") == old_score


@pytest.mark.slow
def test_eval_before_the_same_command_changes_nothing_of_what_that_does(root, caplog):
    old_model = (root / "run/best.keras").read_bytes()
    relabel(root, "val", 3)
    zoo.load(root / "run").evaluate()
    again(root)
    assert [path.read_bytes() for path in root.glob("run/best_at_step_*")] == [old_model]
    assert "when_selected" not in json.loads((root / "run/best.json").read_text())
    opened(root)
    assert caplog.text.count("The validation data has changed") == 1


@pytest.mark.parametrize(("count", "state"), [(0, {"best": 0.9, "wait": 2}), (1, {"wait": 0})])
def test_early_stopping_forgets_a_score_of_other_labels(count, state, root):
    checkpoint = runs.newest(root / "run")
    checkpoint.callbacks["StopOnPlateau#1"] = {"best": 0.9, "wait": 2}
    checkpoint.write(RunDirectory(root / "run").checkpoints.path_of(checkpoint.position.step))
    relabel(root, "val", count)
    assert opened(root, "--checkpoint=4").resumed.callbacks["StopOnPlateau#1"] == state


def test_eval_leaves_no_overlay_of_a_removed_image_and_no_draft(root):
    listed, overlays = root / "data/ImageSets/Segmentation/val.txt", root / "run/overlays"
    kept, edited, *_ = listed.read_text().split()
    listed.write_text(kept)
    for name in edited, "own":
        (overlays / f"{name}.png").write_text("own")
    (draft := root / "run/.unfinished-1-0").mkdir()
    zoo.load(root / "run").evaluate()
    assert {path.stem for path in overlays.iterdir()} == {kept, edited, "own"}
    assert not draft.exists()


def test_eval_renews_the_best_scores_and_names_images_that_were_trained_on(root, caplog):
    model, trained = zoo.load(root / "run"), runs.scores(root / "run")
    assert fingerprint_of(model.evaluate()) == fingerprint_of(trained)
    lists = root / "data/ImageSets/Segmentation"
    seen = (lists / "train.txt").read_text().split()[0]
    (lists / "val.txt").write_text(f"{seen}\n{(lists / 'val.txt').read_text()}")
    before = best_score(root)
    assert before != model.evaluate()["mean_iou"] == best_score(root)
    assert f"trained on 1 of these 8 images ({seen})" in caplog.text


@pytest.mark.parametrize(("name", "count"), [("test", 5), ("Valid", 5), ("more", 1)])
def test_a_folder_for_scoring_is_scored_whole(name, count, root):
    for index in range(5):
        save(root / f"{name}/images/p{index}.png", image := photo(index))
        save(root / f"{name}/masks/p{index}.png", np.ones(image.shape[:2], np.uint8))
    model = zoo.load(root / "run")
    scores = model.evaluate(root / name, settings={"data.class_names": model.class_names})
    assert scores["images"] == count


def test_corrected_training_labels_give_the_run_that_they_would_have_given(root, caplog):
    (root / "run/notes.txt").write_text("own")
    old_model, old_scores = (root / "run/best.keras").read_bytes(), runs.scores(root / "run")
    (name,) = relabel(root, "train", 1)
    again(root)
    assert f"1 image has other labels ({name})" in caplog.text
    runs.train(root / "data", root / "fresh", *SHORT)
    runs.assert_same_run(root / "run", root / "fresh")

    earlier = root / "run/earlier/1"
    assert (earlier / "best.keras").read_bytes() == old_model
    assert zoo.load(earlier).evaluate()["mean_iou"] == pytest.approx(
        json.loads((earlier / "best.json").read_text())["mean_iou"]
    )
    assert old_scores != runs.scores(root / "run") and (root / "run/notes.txt").is_file()


@pytest.mark.parametrize("is_checked_first", [False, True])
def test_a_run_of_the_first_format_keeps_its_split_and_notices_other_counts(is_checked_first, root):
    """Such a run has no hashes, and no `data.split_rules`."""
    run = RunDirectory(root / "run")
    (run.path / "data_hashes.npz").unlink()
    checkpoint, config = runs.newest(run.path), yaml.safe_load(run.config.read_text())
    del checkpoint.settings["data"]["split_rules"], config["data"]["split_rules"]
    checkpoint.write(run.checkpoints.path_of(checkpoint.position.step))
    run.config.write_text(yaml.safe_dump(config))
    assert zoo.load(run.path).config.data.split_rules == 1

    if not is_checked_first:
        resumed = opened(root)
        assert (resumed.start.step, resumed.config.data.split_rules) == (4, 1)
    relabel(root, "train", 1)
    if is_checked_first:
        flags = runs.flags(root / "data", run.path, *SHORT, "--mode=check_data")
        runs.segmentation_voc.main(runs.segmentation_voc.command_line.parse(flags))
    new = opened(root)
    assert (new.start.step, new.config.data.split_rules) == (0, 2)
    assert runs.kept_steps(run.path / "earlier/1")[-1] == 4


def test_faulty_labels_leave_the_run_where_it_is(root):
    (name,) = relabel(root, "train", 1)
    (root / f"data/SegmentationClass/{name}.png").write_text("no picture")
    with pytest.raises(UserError, match=name):
        again(root)
    assert (root / "run/best.keras").is_file() and not (root / "run/earlier").exists()


def test_a_folder_with_the_users_file_of_a_runs_name_is_refused(scenes, tmp_path):
    (tmp_path / "training.csv").write_text("own")
    for _ in range(2):
        with pytest.raises(UserError, match=r"training\.csv was not written by Zoo"):
            runs.train(scenes, tmp_path)
    assert (tmp_path / "training.csv").read_text() == "own"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda document: document["annotations"].reverse(), []),
        (lambda document: document["annotations"][0]["bbox"].__setitem__(0, 1), ["other labels"]),
        (lambda document: document["annotations"][0].update(iscrowd=1), ["other labels"]),
        (lambda document: document["annotations"].pop(0), ["other labels"]),
    ],
)
def test_boxes_count_by_what_they_say(change, said, tmp_path):
    def read(name, document):
        folder = layouts.write_coco(tmp_path / name, document)
        return data.open_dataset(DetectionData(dir=folder))

    change(changed := layouts.coco_document())
    before, now = read("before", layouts.coco_document()), read("now", changed)
    found = describe_changes(hash_dataset(before)["train"], hash_dataset(now)["train"], now.train)
    assert len(found) == len(said) and all(map(str.__contains__, found, said))


def test_moved_added_and_removed_photos_are_told_apart(tmp_path):
    def read(**labels):
        records = [data.Record(n, tmp_path / f"{n}.png", label=each) for n, each in labels.items()]
        return hash_dataset(data.Dataset("", ["cat", "dog"], records, []))["train"], records

    for seed, name in enumerate("abcd"):
        save(tmp_path / f"{name}.png", photo(seed))
    assert describe_changes(read(a=0, b=0, c=1)[0], *read(a=0, b=1, d=1)) == [
        "1 image has other labels (b)",
        "1 image has been added or edited (d)",
        "1 image is no longer there",
    ]
