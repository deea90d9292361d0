"""For semantic segmentation, `auto` trains EoMT in the last blocks of DINOv2."""

from zoo.config import SegmentationConfig
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.queries import has_queries, query_model
from zoo.training.auto.scale import region_sizes

_GOOD_SIDE, _MIN_SIDE = 28, 14  # Of the small regions, as the network sees them: 2 patches, and 1.
_WORTHWHILE = 1.5  # The least that tiles must enlarge by.


@choose.register
def _for_segmentation(config: SegmentationConfig, problem: Problem) -> Choice:
    model = problem.given.get("model.name", "EoMT")
    if problem.has_own_start or not has_queries(problem, model):
        return FINETUNE
    return _with_any_tiles(problem, model)


def _with_any_tiles(problem: Problem, model: str) -> Choice:
    """Adds tiles if shrinking the images to the training size would make their regions specks."""
    choice = query_model(problem, model)
    if {"data.image_size", "data.tile_size"} & problem.given.keys():
        return choice
    side = (problem.preset(choice.preset, "EoMT") | dict(choice.settings))["data.image_size"]
    sizes = region_sizes(problem.dataset)
    shrunk, zoom = side / min(sizes.image), min(_GOOD_SIDE / sizes.small, 1)
    if shrunk * sizes.small >= _MIN_SIDE or zoom < _WORTHWHILE * shrunk:
        return choice
    tile = min(round(side / zoom), *sizes.image)
    reason = (
        f"It cuts the images into tiles of {tile} pixels. Without them, the smaller regions would "
        f"be {shrunk * sizes.small:.0f} pixels wide."
    )
    choice = query_model(problem.with_tiles((tile, tile)), model)
    settings = {**choice.settings, "data.tile_size": (tile, tile)}
    return Choice(choice.preset, settings, [*choice.reasons, reason])
