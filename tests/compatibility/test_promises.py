"""Programs and files that were made for format 1 keep working."""

import json

import keras

from tests.compatibility import snapshots
from tests.support import runs


def stored(name):
    return json.loads((snapshots.STORED / f"{name}.json").read_text())


def test_every_flag_and_setting_is_still_there():
    now = snapshots.command_line()
    for kind, names in stored("command_line").items():
        assert set(names) <= set(now[kind])


def test_a_stored_config_makes_a_run_that_holds_the_same(scenes, tmp_path):
    config = snapshots.STORED / "config.yaml"
    runs.main(f"--config={config}", f"--data_dir={scenes}", f"--model_dir={tmp_path}")
    now, before = snapshots.run_contents(tmp_path), stored("run")
    for part in "files", "scores":
        assert set(before[part]) <= set(now[part])
    for part in "checkpoint", "weights":
        assert now[part] == before[part]
    described = keras.saving.deserialize_keras_object(before["model"])
    described.load_weights(tmp_path / "last.keras")
    assert described.class_names == list(runs.scores(tmp_path)["per_class"])
