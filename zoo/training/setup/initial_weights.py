"""Starts a new run from the weights of another, or from a published checkpoint."""

import logging

from zoo import models, remote
from zoo.config.sections.model import InitialConfig
from zoo.engine.names import matching, named_variables
from zoo.errors import UserError, first_few, suggestion
from zoo.hub.catalogue import PRETRAINED
from zoo.hub.class_matching import log_matches, match_classes
from zoo.models.pretrained import NEW_CLASSES, load_pretrained, takes_whole_checkpoint
from zoo.models.task import TaskModel
from zoo.runs.directory import RunDirectory
from zoo.runs.model_files import stored_weights
from zoo.training.setup.initial_classes import CLASS_MAP, load_class_weights

_log = logging.getLogger(__name__)


def start_from_pretrained(model: TaskModel, config: InitialConfig) -> bool:
    """Fills a model of the checkpoint's own kind. Returns whether it knows any of its classes."""
    record, setting = PRETRAINED[str(config.pretrained)], CLASS_MAP
    if not takes_whole_checkpoint(type(model), record):
        _log.info("The backbone starts from %s, and the rest at random.", record.name)
        if config.class_map:
            _log.warning("Not used: %s. It is for --model_name=%s.", setting, record.model)
        return False
    _log.info("Initial weights from %s", record.name)
    matches = match_classes(model.class_names, record.classes(), config.class_map or {}, setting)
    log_matches(model.class_names, matches, setting, NEW_CLASSES)
    load_pretrained(model, record, matches)
    return any(matches)


def load_initial_weights(model: models.Model, config: InitialConfig) -> None:
    """Copies each weight whose name and shape match, and logs the outcome.

    Weights with entries for each class are copied class by class, where the classes have changed.
    """
    path = config.checkpoint
    if path is None or not remote.pull(path).exists():
        raise UserError(f"{path} does not exist. Check --initial_checkpoint.")
    if path.is_dir():
        path = RunDirectory(path).model_file()

    weights = {id(weight) for weight in model.weights}  # Not the state of random generators.
    variables = {name: v for name, v in named_variables(model).items() if id(v) in weights}
    left_out = set()
    for kind in config.skip_last_layers:
        if kind not in model.last_layers:
            raise UserError(
                f"{type(model).__name__} has no {kind} last layer. Check initial.skip_last_layers."
            )
        left_out.update(matching(model.last_layers[kind], variables))
    if config.only is not None:
        parts = {name.partition("/")[0] for name in variables}
        if config.only not in parts:
            raise UserError(
                f"initial.only is no part of the model. {suggestion(config.only, parts)}"
            )
        left_out.update(name for name in variables if not name.startswith(config.only))

    stored = stored_weights(path, model)
    wanted = {name: stored[name] for name in variables if name in stored and name not in left_out}
    by_class = load_class_weights(model, wanted, path, config.class_map or {})
    outcomes: dict[str, list[str]] = {}
    for name, variable in variables.items():
        if name in left_out:
            outcome = "left out, as asked"
        elif name not in stored:
            outcome = "skipped, not in the file"
        elif by_class.get(name):
            outcome = "loaded by class name"
        elif stored[name].shape != tuple(variable.shape):
            outcome = "skipped, of another shape"
        elif name in by_class:
            outcome = "skipped, of other classes"
        else:
            outcome = "loaded"
            variable.assign(stored[name])
        outcomes.setdefault(outcome, []).append(name)
    if "loaded" not in outcomes:
        raise UserError(
            f"No weight in {path} has the name and shape of one in this model. "
            "Use --initial_checkpoint with the same backbone."
        )

    loaded = {*outcomes["loaded"], *outcomes.get("loaded by class name", ())}
    missed = variables.keys() - left_out - loaded
    if config.only is not None and missed:
        raise UserError(
            f"{len(missed)} weights of the {config.only} do not fit those in {path}. Use that "
            "run's model, size and kwargs, as with --config on its config.yaml."
        )

    _log.info("Initial weights from %s", path)
    for outcome, names in outcomes.items():
        layers = dict.fromkeys(name.rpartition("/")[0] for name in names)
        _log.info(
            "  %d %s: %s", len(names), outcome, first_few(layers, 4 if outcome == "loaded" else 40)
        )
        _log.debug("  %s", ", ".join(names))
    for part in "backbone", "generator":
        if count := sum(name.startswith(part) for name in missed):
            _log.warning(
                "%d %s weights are not in %s, and start at random. Is it the same network, of the "
                "same size?",
                count,
                part,
                path,
            )
