"""Runs that are killed, and runs of several processes."""

import random
import resource
import signal
import time

import numpy as np
import pytest

from tests.support import processes, runs
from tests.support.recipe import steps_seen, witness
from tests.support.tensors import relative_gap

COMMAND = ("-m", "tests.support.recipe")


def kill_and_resume(command, folder, kill_points, seed):
    """Kills a run at random moments, every other one while it writes a file, then finishes it."""
    chance, model_dir, steps = random.Random(seed), folder / "run", folder / "steps"
    caught_writing = 0
    for attempt in range(kill_points + 1):
        saved = max(runs.kept_steps(model_dir), default=0)
        steps.unlink(missing_ok=True)
        process = processes.start(*command(model_dir, steps))
        if attempt == kill_points:
            processes.finish(process)
        else:
            wanted = chance.randint(1, 4)
            processes.wait_until(lambda: len(steps_seen(steps)) >= wanted, process)  # noqa: B023
            drafts = f"**/.unfinished-{process.pid}-*"
            if attempt % 2:
                processes.wait_until(lambda: any(model_dir.glob(drafts)), process)  # noqa: B023
            else:
                time.sleep(chance.uniform(0, 0.2))
            process.kill()
            processes.finish(process, -signal.SIGKILL)
            caught_writing += any(model_dir.glob(drafts))
        assert steps_seen(steps)[0] == saved + 1
    assert not list(model_dir.glob("**/.unfinished-*"))
    return caught_writing


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one(scenes, tmp_path):
    def command(model_dir, steps):
        settings = ("--epochs=6", "checkpoints.every_steps=3", witness(steps, pause=0.1))
        return *COMMAND, *runs.flags(scenes, model_dir, *settings)

    runs.main(*command(tmp_path / "unbroken", tmp_path / "all steps")[len(COMMAND) :])
    kill_and_resume(command, tmp_path, kill_points=2, seed=0)
    runs.assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.slow
def test_deeplab_survives_24_random_kills(scenes, tmp_path):
    def command(model_dir, steps):
        model = (
            "--model_name=DeepLabV3",
            "--backbone=ResNetMini",
            "--image_size=64",
            "--epochs=30",
        )
        return *COMMAND, *runs.flags(
            scenes, model_dir, *model, "checkpoints.every_steps=3", witness(steps)
        )

    processes.run(*command(tmp_path / "unbroken", tmp_path / "all steps"))
    caught_writing = kill_and_resume(command, tmp_path, kill_points=24, seed=1)
    print(f"{caught_writing} of the kills fell in mid-write")
    assert caught_writing >= 3
    runs.assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.slow  # test_resuming.py has a quick test of signals.
def test_one_signal_saves_and_a_second_ends_at_once(scenes, tmp_path):
    steps = tmp_path / "steps"

    def start(pause):
        steps.unlink(missing_ok=True)
        process = processes.start(
            *COMMAND, *runs.flags(scenes, tmp_path, "--epochs=999", witness(steps, pause=pause))
        )
        processes.wait_until(lambda: steps_seen(steps), process)
        process.terminate()
        return process

    output = processes.finish(start(pause=0.1), 128 + signal.SIGTERM)
    saved = runs.kept_steps(tmp_path)[-1]
    assert saved == steps_seen(steps)[-1]
    assert f"saved at step {saved}" in output and "Traceback" not in output

    stuck = start(pause=9999)
    stuck.send_signal(signal.SIGINT)
    processes.finish(stuck, expect=None)
    assert stuck.returncode in (128 + signal.SIGINT, 128 + signal.SIGTERM)
    assert runs.kept_steps(tmp_path)[-1] == saved


@pytest.mark.slow  # test_resuming.py has a quick test of a full disk.
def test_a_write_that_the_system_refuses_ends_in_one_message(own_scenes, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))

    output = processes.run(
        *COMMAND, *runs.flags(own_scenes, tmp_path / "run"), expect=1, preexec_fn=limit_file_size
    )
    assert "Error: Cannot write" in output and "File too large" in output
    assert "Traceback" not in output
    assert runs.newest(tmp_path / "run").position.step == 0


@pytest.mark.slow
def test_workers_train_as_one_device_and_survive_a_death(scenes, tmp_path):
    settings = ("optimizer.name=sgd", "checkpoints.every_steps=1", "--epochs=4")
    runs.train(scenes, tmp_path / "alone", *settings)
    model_dir, steps = tmp_path / "run", tmp_path / "steps"
    command = (*COMMAND, *runs.flags(scenes, model_dir, *settings, witness(steps, pause=0.3)))

    for victim, step in (1, 2), (0, 6):
        with processes.workers(*command) as workers:
            processes.wait_until(lambda: max(steps_seen(steps), default=0) >= step, workers[0])  # noqa: B023
            workers.pop(victim).kill()
            output = processes.finish(workers[0], expect=None)
            assert workers[0].returncode != 0, output

    with processes.workers(*command) as workers:
        processes.wait_until(lambda: max(steps_seen(steps)) >= 9, workers[0])
        workers[1].terminate()
        for worker in workers:
            processes.finish(worker, 128 + signal.SIGTERM)

    with processes.workers(*command) as workers:
        outputs = [processes.finish(worker) for worker in workers]
    assert all("Resuming from step" in output for output in outputs)

    weights = [runs.newest(each).weights() for each in (model_dir, tmp_path / "alone")]
    assert relative_gap(*weights) < 1e-4
    for row, expected in zip(
        runs.history(model_dir), runs.history(tmp_path / "alone"), strict=True
    ):
        np.testing.assert_allclose(
            np.float64([*row.values()]), np.float64([*expected.values()]), atol=2e-3
        )
    assert runs.scores(model_dir)["images"] == 7
    log = (model_dir / "run.log").read_text()
    assert log.count("Devices:") == 4  # Once for each start: only the chief writes.


@pytest.mark.slow
def test_continuous_evaluation_follows_a_trainer(scenes, tmp_path):
    follower = processes.start(
        *COMMAND, "--mode=continuous_eval", f"--model_dir={tmp_path / 'run'}"
    )
    settings = ("optimizer.ema=0.5", "checkpoints.keep=9")
    _, scores = runs.train(scenes, tmp_path / "run", "--mode=train", *settings)
    assert "has finished" in processes.finish(follower)
    assert scores is None

    runs.train(scenes, tmp_path / "inline", *settings)
    followed = [
        (row["step"], row["mean_iou"]) for row in runs.history(tmp_path / "run", "evaluation.csv")
    ]
    assert followed == [
        (row["step"], row["val_mean_iou"]) for row in runs.history(tmp_path / "inline")
    ]
    assert (tmp_path / "run" / "best.json").read_text() == (
        tmp_path / "inline" / "best.json"
    ).read_text()
