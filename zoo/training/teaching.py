"""Opens a run's teacher. For `--teacher=auto`, it first trains or resumes one."""

import logging

from zoo import remote, tasks
from zoo.config import RecipeConfig
from zoo.config.dotted import flatten
from zoo.config.flags import Arguments
from zoo.config.sections.teacher import AUTO
from zoo.config.tasks.base import StudentConfig
from zoo.labelling.teacher import Teacher
from zoo.runs.directory import RunDirectory
from zoo.training.scripts import run_script

_log = logging.getLogger(__name__)

_TEACHERS_MINUTES = 1 / 3  # Of --minutes.
# What suits the student's network. `auto` chooses these anew.
_OF_THE_STUDENT = {"image_size", "tile_size", "tile_overlap", "buckets", "max_objects"}


def open_teacher(config: RecipeConfig, replicas: int) -> Teacher | None:
    """Returns the teacher that the config names, if it names one."""
    if not (isinstance(config, StudentConfig) and (name := config.teacher.model)):
        return None
    return Teacher(_trained(config, replicas) if name == AUTO else name, config)


def _trained(config: StudentConfig, replicas: int) -> str:
    """Trains on the student's labels and devices, and returns the run's place."""
    folder = RunDirectory(config.run_dir).teacher
    place = remote.url_of(folder) or str(folder)
    sections = {"data", "devices", "seed"}
    own = config.model_dump(
        mode="json", include=sections, exclude={"data": _OF_THE_STUDENT}, exclude_defaults=True
    )
    settings = flatten(own) | {"output.model_dir": place, "logging.level": config.logging.level}
    settings["model.imports"] = config.model.imports
    if not config.augment.flip:
        settings["augment.flip"] = False
    if replicas > 1:  # The student's is known to divide among them.
        settings["train.batch_size"] = config.train.batch_size
    if config.train.minutes and not RunDirectory(folder).checkpoints.by_step():
        settings["train.minutes"] = _TEACHERS_MINUTES * config.train.minutes
    _log.info("Stage 1 of 2: the teacher learns from the labels, in %s", place)
    given = list(flatten(config.teacher.settings).items())
    run_script(tasks.of(config), Arguments(AUTO, settings, given))
    _log.info("\nStage 2 of 2: the student learns from the teacher.")
    return place
