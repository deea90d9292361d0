"""Puts TensorFlow's errors into a user's words, where their cause lies outside the code."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from zoo.errors import UserError

_LOST_PEER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@contextlib.contextmanager
def explained(workers: int) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        # Our readers run inside tf.data, which hands their errors back as text.
        if ours := re.search(r"UserError: (.+)", error.message):
            raise UserError(ours[1]) from error
        if workers > 1 and isinstance(error, _LOST_PEER):
            raise UserError(
                "Lost contact with another worker. Start all workers again; the run will resume."
            ) from error
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError(
                "The device ran out of memory. In a new --model_dir, lower --image_size or "
                "--batch_size; optimizer.accumulation_steps makes up for a smaller batch."
            ) from error
        raise
