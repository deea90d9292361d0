"""Keeps on disk what a frozen backbone makes of each view of an image, so that it runs once.

An entry is named by a hash of the backbone and of the augmented pixels themselves. Whatever
changes a view or the weights therefore changes the name, and no entry can be stale.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import threading
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import zoo
from zoo import files
from zoo.errors import UserError
from zoo.models.task import TaskModel

_log = logging.getLogger(__name__)

_HEADER_BYTES = 4096  # More than an archive adds to its arrays.
_RESCANS = 200  # While it fills. Each further process can overshoot by one such share.
Arrays = dict[str, np.ndarray]


class FeatureCache:
    """Several runs may share a `folder`, and `gigabytes` is the limit for all of them.

    To make room it drops the entries that went unused longest, but none that was used since this
    run began: training goes round in a circle, and would need the oldest one next.

    Attributes:
        encodings: The backbone's seconds, and the bytes, of each training view that was missing.
        is_full: Whether it has stopped taking entries.
        written: The number of entries that it has taken, for training and for scoring.
    """

    def __init__(
        self, model: TaskModel, folder: Path, gigabytes: float, needs_crops: bool = False
    ) -> None:
        if any(weight.trainable for weight in model.encoder_weights):
            raise UserError(
                "cache.views needs a frozen backbone. Add --set "
                f"'model.freeze=[\"{model.encoder_pattern}\"]', or --set cache.views=null."
            )
        self._folder, self._limit, self._needs_crops = folder, gigabytes * 1e9, needs_crops
        self._encode = tf.function(model.encode, autograph=False, reduce_retracing=True)
        self._identity = functools.cache(lambda: _identity(model))  # Once the weights are loaded.
        self._began = time.time()
        self._lock = threading.Lock()
        self.encodings: list[tuple[float, int]] = []
        self.is_full, self.written = False, 0
        self._warned: set[str] = set()
        files.remove_unfinished(folder)
        self._size = self._unseen = 0
        self._rescan_and_evict(0)

    def attach(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Adds "encoded" to each batch, a dict of float16 tensors.

        For batches from `crop_view`, it looks up each "view", and cuts out the image's part.
        """
        spec = batches.element_spec["image"]
        outputs = self._outputs(tf.TensorSpec([1, *spec.shape[1:]], spec.dtype))
        keys = ["view", "view_window"] if "view" in batches.element_spec else ["image"]
        if self._needs_crops and "view" not in keys:
            raise UserError("Cached crops need a recipe that calls transforms.crop_view.")
        if "view" in keys and any(each.shape.rank != 4 for each in outputs.values()):
            raise UserError("This model's features cannot be cropped. Leave augment.crop_size out.")

        def of_sample(image: np.ndarray, window: np.ndarray | None = None) -> Arrays:
            if window is None:
                return self._features(image[None])
            features = self._features(image[None, : window[0, 0], : window[0, 1]])
            return {name: _cropped(features[name], window, outputs[name].shape) for name in outputs}

        def of_batch(*fields: np.ndarray) -> list[np.ndarray]:
            # One by one, so that an image's features do not depend on its neighbours' rounding.
            found = list(map(of_sample, *fields))
            return [np.concatenate([each[name] for each in found]) for name in outputs]

        @tf.autograph.experimental.do_not_convert
        def with_features(batch: dict[str, tf.Tensor]) -> dict[str, Any]:
            fields = [batch[key] for key in keys]
            parts = tf.numpy_function(of_batch, fields, [tf.float16] * len(outputs))
            encoded = {
                name: tf.ensure_shape(part, [spec.shape[0], *each.shape[1:]])
                for (name, each), part in zip(outputs.items(), tf.nest.flatten(parts), strict=True)
            }
            return {key: each for key, each in batch.items() if key != "view"} | {
                "encoded": encoded
            }

        options = tf.data.Options()  # Or the pipeline could hold every thread that the model needs.
        options.threading.private_threadpool_size = max(os.cpu_count() or 1, 2)
        return batches.map(with_features).prefetch(1).with_options(options)

    def encode(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Does the model's `encode` on `[B, H, W, 3]` inside a graph, through the cache.

        These entries are not rounded, so a score is the same with the cache and without it.
        """
        outputs = self._outputs(tf.TensorSpec.from_tensor(images))

        def look_up(images: np.ndarray) -> list[Any]:
            features = self._read(self._path(images, np.float32))
            nothing = np.zeros((), np.float32)
            return [
                features is not None,
                *((features or {}).get(name, nothing) for name in outputs),
            ]

        def store(images: np.ndarray, *parts: np.ndarray) -> None:
            self._write(self._path(images, np.float32), dict(zip(outputs, parts, strict=True)))

        def computed() -> list[tf.Tensor]:
            parts = [tf.cast(each, tf.float32) for each in self._encode(images).values()]
            tf.numpy_function(store, [images, *parts], [])
            return parts

        dtypes = [tf.bool, *[tf.float32] * len(outputs)]
        is_found, *stored = tf.numpy_function(look_up, [images], dtypes)
        parts = tf.nest.flatten(tf.cond(tf.reshape(is_found, []), lambda: stored, computed))
        pairs = zip(outputs.items(), parts, strict=True)
        return {name: tf.ensure_shape(part, each.shape) for (name, each), part in pairs}

    def _outputs(self, images: tf.TensorSpec) -> dict[str, tf.Tensor]:
        return self._encode.get_concrete_function(images).structured_outputs

    def _features(self, image: np.ndarray) -> Arrays:
        if (features := self._read(path := self._path(image, np.float16))) is None:
            began = time.monotonic()
            features = {name: _halved(each) for name, each in self._encode(image).items()}
            size = sum(each.nbytes for each in features.values())
            self.encodings.append((time.monotonic() - began, size))
            self._write(path, features)
        return features

    def _path(self, images: np.ndarray, dtype: type) -> Path:
        digest = hashlib.sha256(f"{self._identity()}{images.shape}{images.dtype}{dtype}".encode())
        digest.update(np.ascontiguousarray(images).data)
        return self._folder / f"{digest.hexdigest()}.npz"

    def _read(self, path: Path) -> Arrays | None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                features = dict(archive)  # This verifies the archive's checksums.
            if str(features.pop("name")) != f"{path.stem} {sorted(features)}":
                raise ValueError("it is another entry")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except Exception:  # Damage can surface in zipfile or in NumPy's parser.
            self._warn_once(f"Entries of the feature cache {self._folder} are damaged. Rebuilding.")
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return features

    def _write(self, path: Path, features: Arrays) -> None:
        size = sum(each.nbytes for each in features.values()) + _HEADER_BYTES
        with self._lock:
            has_room = self._make_room(size)
            self.written += has_room
        if not has_room:
            self._warn_once(
                f"The feature cache has reached its {self._limit / 1e9:g} GB, so further views are "
                "computed each time. Raise cache.gigabytes, or lower cache.views."
            )
            return
        content: dict[str, Any] = {**features, "name": f"{path.stem} {sorted(features)}"}
        try:
            with files.atomic(path, durable=False) as draft, draft.open("wb") as file:
                np.savez(file, **content)
            with self._lock:
                self._size, self._unseen = self._size + size, self._unseen + size
        except UserError as error:
            cause = getattr(error.__cause__, "strerror", None)
            self._warn_once(
                f"Cannot write to the feature cache {self._folder} ({cause}), "
                "so views are computed each time. Make room, or set ZOO_CACHE_DIR."
            )

    def _make_room(self, size: int) -> bool:
        # Other processes may be writing too, so our own count holds only for a while.
        is_due = self._size + size > self._limit or self._unseen > self._limit / _RESCANS
        if is_due and not self.is_full:
            self._rescan_and_evict(size)
            self.is_full = self._size + size > self._limit
        return not self.is_full

    def _rescan_and_evict(self, wanted: int) -> None:
        entries = sorted(self._entries())
        self._size, self._unseen = sum(own for _, own, _ in entries), 0
        for used_at, own, path in entries if self._size + wanted > self._limit else ():
            if used_at >= self._began or self._size + wanted <= 0.9 * self._limit:
                break
            with contextlib.suppress(OSError):
                path.unlink()
                self._size -= own

    def _entries(self) -> list[tuple[float, int, Path]]:
        """Lists each entry's time of last use and size. Another run may remove one meanwhile."""
        entries = []
        for path in self._folder.glob("[0-9a-f]*.npz"):
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        return entries

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)


def _halved(features: tf.Tensor) -> np.ndarray:
    limit = float(np.finfo(np.float16).max)
    return tf.cast(tf.clip_by_value(features, -limit, limit), tf.float16).numpy()


def _cropped(maps: np.ndarray, window: np.ndarray, shape: tf.TensorShape) -> np.ndarray:
    """Cuts a "view_window" of `shape` out of a view's `[1, h, w, C]`, padded with zeros."""
    size, start, is_flipped = window
    top, left = start * maps.shape[1:3] // size
    part = maps[:, top : top + shape[1], left : left + shape[2]]
    if part.shape != shape:
        part = np.pad(
            part, [(0, whole - own) for whole, own in zip(shape, part.shape, strict=True)]
        )
    return np.flip(part, tuple(1 + np.flatnonzero(is_flipped)))


def _identity(model: TaskModel) -> str:
    """Hashes everything that decides the features, apart from the pixels."""
    backbone = model.backbone
    settings = backbone.get_config() | {"name": None}  # A default name counts the models built.
    inputs = [files.FORMAT_VERSION, zoo.__version__, type(backbone).__name__, settings]
    inputs += [backbone.compute_dtype, model.levels, keras.__version__, tf.__version__]
    digest = hashlib.sha256(json.dumps(inputs, default=str, sort_keys=True).encode())
    for weight in model.encoder_weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
