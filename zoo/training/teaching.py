"""Opens a run's teacher. For `--teacher=auto`, it first trains or resumes one."""

import logging

from zoo import remote, tasks
from zoo.config import RecipeConfig, yaml_files
from zoo.config.dotted import Settings, flatten
from zoo.config.flags import Arguments
from zoo.config.sections.teacher import AUTO
from zoo.config.tasks.base import StudentConfig
from zoo.errors import UserError
from zoo.labelling.teacher import Teacher
from zoo.runs.directory import RunDirectory
from zoo.serving.unlabelled import files_of
from zoo.training.scripts import run_script

_log = logging.getLogger(__name__)

# What suits the student's network. `auto` chooses these anew.
_OF_THE_STUDENT = {"image_size", "tile_size", "tile_overlap", "buckets", "max_objects"}


def open_teacher(config: RecipeConfig, replicas: int) -> Teacher | None:
    """Returns the teacher that the config names, if it names one."""
    if not (isinstance(config, StudentConfig) and (name := config.teacher.model)):
        return None
    return Teacher(_trained(config, replicas) if name == AUTO else name, config)


def teacher_at_hand(config: RecipeConfig) -> Teacher | None:
    """Does what `open_teacher` does, but trains nothing."""
    if not (isinstance(config, StudentConfig) and config.teacher.model == AUTO):
        return open_teacher(config, replicas=1)
    if (folder := RunDirectory(config.run_dir).teacher).joinpath("last.keras").is_file():
        return Teacher(str(folder), config)
    _log.warning("The teacher is not trained yet, so this checks the labelled images alone.")
    return None


def _trained(config: StudentConfig, replicas: int) -> str:
    """Trains on the student's labels and devices, and returns the run's place."""
    student = RunDirectory(config.run_dir)
    for source in config.unlabelled:  # A mistake must not come to light only after the training.
        files_of(source)
    if student.last_model.is_file() and _stored(student).get("teacher.model") != AUTO:
        raise UserError(
            f"{student.path} holds a run without this teacher. Use another --model_dir."
        )

    place = remote.url_of(student.teacher) or str(student.teacher)
    settings = _inherited(config, replicas) | {"output.model_dir": place}
    _log.info("Stage 1 of 2: the teacher learns from the labels, in %s", place)
    try:
        given = list(flatten(config.teacher.settings).items())
        run_script(tasks.of(config), Arguments(AUTO, settings, given))
    except UserError as error:
        share = " It gets a third of your --minutes." * ("--minutes" in str(error))
        raise UserError(f"{error}\nThis stopped the teacher of --teacher=auto.{share}") from error
    _log.info("\nStage 2 of 2: the student learns from the teacher.")
    return place


def _inherited(config: StudentConfig, replicas: int) -> Settings:
    """Returns the student's dotted settings that hold for its teacher too."""
    sections, left_out = {"data", "devices", "seed"}, {"data": _OF_THE_STUDENT}
    own = config.model_dump(mode="json", include=sections, exclude=left_out, exclude_defaults=True)
    settings = flatten(own) | {"logging.level": config.logging.level}
    settings["model.imports"] = config.model.imports
    if not config.augment.flip:
        settings["augment.flip"] = False
    if replicas > 1:  # The student's is known to divide among them.
        settings["train.batch_size"] = config.train.batch_size
    if config.train.minutes:  # More minutes later are for the student, who would else start anew.
        stored = _stored(RunDirectory(RunDirectory(config.run_dir).teacher))
        settings["train.minutes"] = stored.get("train.minutes", config.train.minutes / 3)
    return settings


def _stored(run: RunDirectory) -> Settings:
    return flatten(yaml_files.read(run.config)) if run.has_config() else {}
