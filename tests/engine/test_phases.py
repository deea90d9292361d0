import keras
import numpy as np
import pytest

from tests.support.tensors import mirrored
from tests.support.toys import ToyGAN

POINTS = np.random.default_rng(0).normal((3, -2), 0.5, (512, 2)).astype("float32")


@pytest.mark.slow
def test_a_toy_gan_finds_its_data_on_two_replicas():
    with mirrored(2).scope():
        gan = ToyGAN()
        optimizers = [keras.optimizers.Adam(rate, beta_1=0.5) for rate in (0.01, 0.02)]
        gan.compile(*optimizers, steps_per_execution=8)
    logs = gan.fit(POINTS, batch_size=64, epochs=120, verbose=0).history

    assert logs.keys() == {"loss", "real_loss", "fake_loss", "fooling_loss", "reg_loss"}
    fakes = gan.generator(np.random.default_rng(1).normal(size=(2000, 2)))
    assert np.mean(fakes, axis=0) == pytest.approx([3, -2], abs=0.6)


@pytest.mark.parametrize("learning", ["generator", "discriminator"])
def test_a_phase_changes_its_own_variables_only(learning):
    gan = ToyGAN()
    networks = {"generator": gan.generator, "discriminator": gan.discriminator}
    gan.compile(*(keras.optimizers.SGD(0.1 * (name == learning)) for name in networks))
    before = {name: network.get_weights() for name, network in networks.items()}
    gan.train_on_batch(POINTS)
    for name, network in networks.items():
        changed = [(a != b).any() for a, b in zip(before[name], network.get_weights(), strict=True)]
        assert set(changed) == {name == learning}
