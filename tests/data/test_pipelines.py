import numpy as np
import pytest
import tensorflow as tf

from zoo import data
from zoo.data import transforms


class Numbered:
    """A record whose pixels are its number."""

    keys = ("image", "mask")

    def __init__(self, number, reads=None):
        self.number, self.reads = number, [] if reads is None else reads

    def read(self):
        self.reads.append(self.number)
        return {"image": np.zeros((1, 1, 3), np.uint8), "mask": np.int32([[self.number]])}


def stream(count, **options):
    samples = data.training_samples([Numbered(n) for n in range(10)], 4, **options).take(count)
    return [(int(each["mask"][0, 0]), *each["seed"]) for each in samples.as_numpy_iterator()]


def test_each_pass_is_a_new_order_of_all_records():
    numbers = [number for number, *_ in stream(30)]
    passes = {tuple(numbers[start : start + 10]) for start in (0, 10, 20)}
    assert len(passes) == 3 and all(sorted(each) == list(range(10)) for each in passes)
    assert numbers != [number for number, *_ in stream(30, seed=1)]


def test_a_stream_can_begin_at_any_step():
    assert stream(12, first_step=3) == stream(24)[12:]


def test_workers_parts_make_up_each_batch():
    parts = [
        stream(6, first_step=1, context=tf.distribute.InputContext(2, index, 2)) for index in (0, 1)
    ]
    joined = np.concatenate([np.reshape(part, (3, 2, -1)) for part in parts], axis=1)
    np.testing.assert_array_equal(joined.reshape(12, -1), stream(12, first_step=1))


def test_a_worker_reads_only_its_own_part():
    reads = []
    records = [Numbered(number, reads) for number in range(4000)]
    context = tf.distribute.InputContext(2, 1, 2)
    list(data.training_samples(records, 4, context=context).take(8))
    own_reads = set(reads)
    everyones = [int(each["mask"][0, 0]) for each in data.training_samples(records, 4).take(400)]
    assert own_reads and not own_reads & {*everyones[0::4], *everyones[1::4]}


def painted(seed):
    """A white rectangle of class 4 on a black ground of class 2."""
    random = np.random.default_rng(seed)
    height, width = random.integers(20, 90, 2)
    mask = np.full((height, width), 2, np.int32)
    mask[height // 5 : height // 2, width // 6 : width // 2] = 4
    image = np.repeat((mask[..., None] == 4) * np.uint8(255), 3, axis=-1)
    return {
        "image": tf.constant(image),
        "mask": tf.constant(mask),
        "seed": tf.constant([0, seed], tf.int64),
    }


def test_masks_follow_their_images_and_gain_only_void():
    padded = 0
    for seed in range(40):
        sample = transforms.scale_jitter(painted(seed), (40, 56), (0.5, 2))
        sample = transforms.random_flip(transforms.random_crop(sample, (40, 56), ignore_label=11))
        image, mask = sample["image"].numpy()[..., 0], sample["mask"].numpy()
        assert mask.shape == (40, 56) and mask.dtype == np.int32
        assert set(np.unique(mask)) <= {2, 4, 11}
        assert (image[mask == 4] > 63).all() and (image[mask == 2] < 128).all()
        assert (image[mask == 11] == 124).all()
        padded += 11 in mask
    assert 0 < padded < 40


def test_the_draws_cover_their_ranges():
    base = painted(0)
    base["mask"] = tf.reshape(tf.range(tf.size(base["mask"])), base["mask"].shape)
    samples = [{**base, "seed": tf.constant([1, seed], tf.int64)} for seed in range(60)]
    height, width = base["mask"].shape

    sides = [
        min(transforms.scale_jitter(each, (40, 40), (0.5, 2))["mask"].shape) for each in samples
    ]
    assert 20 <= min(sides) < 26 and 74 < max(sides) <= 80
    corners = {
        int(transforms.random_crop(each, (height - 1, width - 2))["mask"][0, 0]) for each in samples
    }
    assert corners == {0, 1, 2, width, width + 1, width + 2}
    assert 20 < sum(int(transforms.random_flip(each)["mask"][0, 0]) > 0 for each in samples) < 40


@pytest.mark.parametrize(
    "make",
    [lambda: lambda s: transforms.color_jitter(s, 0.5), lambda: transforms.rand_augment(0.8)],
)
def test_colour_changes_leave_geometry_alone(make):
    sample = {**painted(3), "image": tf.cast(tf.random.uniform((30, 40, 3), 50, 200), tf.uint8)}
    seeds = tf.data.Dataset.range(4).map(lambda n: sample | {"seed": tf.stack([n, n])})
    outputs = list(seeds.map(make()).as_numpy_iterator())
    for output in outputs:
        np.testing.assert_array_equal(output["mask"], sample["mask"])
        assert output["image"].shape == (30, 40, 3)
        assert 0 <= output["image"].min() <= output["image"].max() <= 255
    assert any(np.abs(output["image"] - sample["image"].numpy()).max() > 1 for output in outputs)
    assert len({output["image"].tobytes() for output in outputs}) > 2


@pytest.mark.parametrize("seed", range(12))
def test_scaling_only_the_crop_equals_scaling_the_whole(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(9, 90, 2))
    sample = {
        "image": tf.constant(random.integers(0, 256, (*shape, 3), np.uint8)),
        "mask": tf.constant(random.integers(0, 200, shape, np.int32)),
        "depth": tf.constant(random.random(shape, np.float32)),
        "seed": tf.constant([seed, 0], tf.int64),
    }
    whole = transforms.scale_jitter(sample, (40, 56), (0.3, 2))
    expected = transforms.random_crop(whole, (36, 60), ignore_label=211)
    found = transforms.scale_and_crop(sample, (40, 56), (0.3, 2), 211, crop_size=(36, 60))
    np.testing.assert_allclose(found.pop("image"), expected.pop("image"), atol=0.02)
    for key in expected:
        np.testing.assert_array_equal(found[key], expected[key])
