"""For keypoints, `auto` and `realtime` follow detection's rules, but show each subject larger."""

import dataclasses

from zoo.config import KeypointConfig
from zoo.config.dotted import Settings
from zoo.training.auto.choice import Choice, Problem, choose, fit_realtime
from zoo.training.auto.dense import dense_detector
from zoo.training.auto.objects import object_counts, with_room_for_objects
from zoo.training.auto.realtime import light_detector
from zoo.training.auto.scale import box_sizes

_DETAIL = 4  # A subject needs so many times the side at which a mere box is found well.
_OF_SEVERAL_VIEWS: Settings = {"augment.scales": (0.75, 1.25), "augment.rotation": 15}


@choose.register
def _auto(config: KeypointConfig, problem: Problem) -> Choice:
    sizes = box_sizes(problem.dataset.train)
    choice = dense_detector(problem, config.model.name, sizes, detail=_DETAIL)
    settings = {key: each for key, each in choice.settings.items() if key != "model.kwargs.flip"}
    settings |= _OF_SEVERAL_VIEWS if "cache.views" in settings else {}
    return with_room_for_objects(dataclasses.replace(choice, settings=settings), problem, None)


@fit_realtime.register
def _realtime(config: KeypointConfig, problem: Problem) -> Choice:
    choice = light_detector(problem, box_sizes(problem.dataset.train), detail=_DETAIL)
    if max(object_counts(problem.dataset), default=0) <= 1:  # A mosaic would only cut it up.
        choice = dataclasses.replace(choice, settings={**choice.settings, "augment.mosaic": 0})
    return with_room_for_objects(choice, problem, None)
