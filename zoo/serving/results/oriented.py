"""The result of a detector of oriented boxes."""

from zoo.reporting.drawing.oriented import draw_oriented_boxes
from zoo.serving.results.detection import DetectionResult


class OrientedResult(DetectionResult):
    """Also holds "oriented_boxes", `[N, 5]`, and their "corners", `[N, 4, 2]`.

    A box is its centre's x and y, its longer and its shorter side, and the longer one's angle in
    radians, clockwise on the screen. "boxes" are the upright ones around them.
    """

    _fields = "oriented_boxes", "corners"
    draw_shapes = staticmethod(draw_oriented_boxes)
