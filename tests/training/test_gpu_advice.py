"""What a user is told to do about a GPU that TensorFlow does not see."""

import logging
from types import SimpleNamespace

import pytest
import tensorflow as tf

from zoo.config.sections.runtime import DevicesConfig
from zoo.errors import UserError
from zoo.runs import devices


@pytest.mark.parametrize(
    ("platform", "advice"), [("linux", "and-cuda"), ("win32", "WSL2"), ("darwin", "macOS")]
)
def test_the_advice_suits_the_system(platform, advice, monkeypatch, caplog):
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(logging.getLogger("zoo"), "propagate", True)
    with pytest.raises(UserError) as error:
        devices.Devices(DevicesConfig(num_gpus=1))
    devices._warn_of_unusable_gpu.cache_clear()
    devices.Devices(DevicesConfig())
    for message in str(error.value), caplog.text:
        assert advice in message and ("and-cuda" in message) == (platform == "linux")
