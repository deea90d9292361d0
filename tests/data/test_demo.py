import numpy as np
import scipy.spatial

from zoo.data.demo.scenes import THING_NAMES, Scene


def test_colour_does_not_tell_things_apart():
    def pixels(seeds):
        frames = [Scene(seed, 32, 48).frame() for seed in seeds]
        colors = np.concatenate([frame.image[frame.classes > 0] for frame in frames])
        return colors, np.concatenate([frame.classes[frame.classes > 0] for frame in frames])

    (colors, classes), (new_colors, new_classes) = pixels(range(100)), pixels(range(100, 140))
    _, nearest = scipy.spatial.KDTree(colors).query(new_colors)
    assert set(classes) == {1 + index for index in range(len(THING_NAMES))}
    assert np.mean(classes[nearest] == new_classes) < 0.5


def test_frames_repeat_and_things_move_with_their_labels_and_depth():
    scene = Scene(3, 64, 96)
    first, later = scene.frame(), scene.frame(3)
    np.testing.assert_array_equal(first.image, Scene(3, 64, 96).frame().image)
    assert (first.instances != later.instances).any()
    for number, thing in enumerate(scene.things, 1):
        assert (later.classes[later.instances == number] == thing.label).all()
        np.testing.assert_allclose(later.depth[later.instances == number], thing.depth, rtol=1e-6)
