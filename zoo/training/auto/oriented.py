"""For oriented boxes, `auto` and `realtime` follow detection's rules, and add turns and flips."""

import dataclasses

import numpy as np

from zoo.config import OrientedConfig
from zoo.config.dotted import Settings
from zoo.data import Objects
from zoo.training.auto.choice import Choice, Problem, choose, fit_realtime
from zoo.training.auto.dense import dense_detector
from zoo.training.auto.objects import with_room_for_objects
from zoo.training.auto.realtime import light_detector
from zoo.training.auto.scale import box_sizes

_UPRIGHT_DEGREES = 10
_MOST_UPRIGHT = 0.4  # Of boxes at random angles, 22% are that upright.


@choose.register
def _auto(config: OrientedConfig, problem: Problem) -> Choice:
    choice = dense_detector(problem, config.model.name, box_sizes(problem.dataset.train, _sides))
    # A cached view is turned only once, which with a single view would add nothing.
    can_turn = choice.preset != "few_labels" or "cache.views" in choice.settings
    return _with_turns(choice, problem, can_turn)


@fit_realtime.register
def _realtime(config: OrientedConfig, problem: Problem) -> Choice:
    choice = light_detector(problem, box_sizes(problem.dataset.train, _sides))
    return _with_turns(choice, problem, can_turn=True)


def _sides(objects: Objects) -> np.ndarray:
    return objects.fields["oriented_boxes"][:, 2:4]


def _with_turns(choice: Choice, problem: Problem, can_turn: bool) -> Choice:
    """Turns the images, unless the boxes show that the scenes have a top and a bottom."""
    objects = (record.objects for record in problem.dataset.train if record.objects)
    angles = np.degrees(np.concatenate([each.fields["oriented_boxes"][:, 4] for each in objects]))
    upright = np.mean(np.abs((angles + 45) % 90 - 45) < _UPRIGHT_DEGREES) if angles.size else 1
    is_free = bool(upright < _MOST_UPRIGHT)
    settings: Settings = {
        "augment.vertical_flip": is_free,
        "augment.rotation": 180 * (is_free and can_turn),
    }
    if is_free:
        reason = f"The boxes lie at all angles, so it {'turns and ' * can_turn}flips the images."
    else:
        reason = f"{upright:.0%} of the boxes are about upright, so it only mirrors the images."
    choice = dataclasses.replace(
        choice, settings={**choice.settings, **settings}, reasons=[*choice.reasons, reason]
    )
    return with_room_for_objects(choice, problem, None)
