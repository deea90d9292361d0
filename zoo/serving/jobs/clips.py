"""Runs a tracker over video files and folders of frames."""

import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from zoo import console, files
from zoo.data.clips import gaps, in_natural_order, size_change
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.layout.finding import entries
from zoo.data.readers.panoptic import dvps
from zoo.data.readers.panoptic.layout import by_stem
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.formats import MakeWriter, writing_dataset
from zoo.data.writers.panoptic import write_depth
from zoo.errors import UserError
from zoo.serving.jobs.folders import input_files
from zoo.serving.predictors.video import VideoPredictor
from zoo.serving.results.base import Input
from zoo.serving.video import video_files

_log = logging.getLogger(__name__)

_MAPS, _DEPTH, _OVERLAYS = "panoptic_maps", "depth", "overlays"
_NO_FRAME = re.compile(r"[._]depth(_[\d.]+)?$|_gtFine_")  # What some layouts keep beside frames.


@dataclasses.dataclass(frozen=True)
class _Clip:
    """A video file, or a folder and its `images`."""

    source: Path
    images: list[Path]

    def frames(self, decoding: Decoding) -> Iterator[tuple[str, np.ndarray]]:
        """Yields each frame with the name of its outputs."""
        if not self.images:
            yield from ((f"{n:06d}", f) for n, f in enumerate(video_files.read_frames(self.source)))
            return
        paths = by_stem(self.images)
        names = in_natural_order(paths)
        for message in gaps(self.source, names).values():
            raise UserError(message)
        yield from ((name, read_image(paths[name], decoding)) for name in names)


def predict_clips(
    predictor: VideoPredictor, source: Path, output_dir: Path, labels: MakeWriter | None = None
) -> int:
    """Tracks through a video file, or each video and folder of frames at or below `source`.

    Returns the number of frames. Clips that fail are reported after all the rest. `labels` is as
    in `predict_files`.
    """
    clips = _find_clips(source, output_dir)
    for name, kind in itertools.product(clips, (_MAPS, _DEPTH)):
        folder = output_dir / kind / name
        if os.path.exists(folder) and not (output_dir / _OVERLAYS / name).exists():  # noqa: PTH110
            raise UserError(f"{folder} exists, and is not a prediction. Use another --output_dir.")

    count, failures = 0, []
    with writing_dataset(output_dir, labels) as dataset:
        for name, clip in clips.items():
            try:
                count += _predict(predictor, clip, output_dir, name, dataset)
            except UserError as error:
                failures.append(str(error))
    if failures:
        summary = f"Predicted {len(clips) - len(failures)} of {len(clips)} clips into {output_dir}."
        raise UserError("\n".join([summary, *failures]))
    return count


def _find_clips(source: Path, output_dir: Path) -> dict[Path, _Clip]:
    """Returns the clips by output name. A video keeps its suffix only where names would clash."""
    root, paths = input_files(source, output_dir, IMAGE_SUFFIXES + video_files.VIDEO_SUFFIXES)
    clips: dict[Path, _Clip] = {}
    for path in filter(is_image, paths):
        if _NO_FRAME.search(path.stem):
            continue
        name = Path(root.name or "frames") if path.parent == root else path.parent.relative_to(root)
        if in_dvps := dvps.FILE_STEM.fullmatch(path.stem):
            name /= in_dvps["clip"]
        if name in clips and clips[name].source != path.parent:
            raise UserError(f"{root} and a folder in it share a name. Predict them one by one.")
        clips.setdefault(name, _Clip(path.parent, [])).images.append(path)
    for path in itertools.filterfalse(is_image, paths):
        name = path.relative_to(root)
        clips[name if name.with_suffix("") in clips else name.with_suffix("")] = _Clip(path, [])
    if not clips:
        raise UserError(f"{source} holds labels or depth maps, and no frames. Check --input.")
    return clips


def _predict(
    predictor: VideoPredictor,
    clip: _Clip,
    output_dir: Path,
    name: Path,
    dataset: DatasetWriter | None,
) -> int:
    rate = video_files.USUAL_RATE if clip.images else video_files.frame_rate(clip.source)
    frames = console.track(
        _of_one_size(clip, predictor.decoding),
        str(name),
        len(clip.images) or video_files.frame_count(clip.source),
    )
    animation = output_dir / _OVERLAYS / name.with_name(f"{name.name}.mp4")
    follow, stems = predictor.follower(), set()
    with files.atomic(animation) as film, video_files.writing(film, rate) as append:
        for stem, frame in frames:
            prediction = follow(frame)
            result = predictor.result(Input(frame), prediction)
            append(np.asarray(picture := result.plot()))
            with files.atomic(output_dir / _OVERLAYS / name / f"{stem}.jpg") as draft:
                files.write_jpeg(draft, picture)
            with files.atomic(output_dir / _MAPS / name / f"{stem}.png") as draft:
                predictor.write_map(draft, prediction, clip.source)
            if "depth" in prediction:
                with files.atomic(output_dir / _DEPTH / name / f"{stem}.png") as draft:
                    write_depth(draft, prediction["depth"])
            if dataset is not None:
                dataset.add(f"{name}/{stem}", result)
            stems.add(stem)
        if not stems:
            raise UserError(f"{clip.source} has no frames. Check --input.")
    # An earlier clip of this name may have been longer. Our maps always have their overlays.
    for path in entries(output_dir / _MAPS / name):
        overlay = output_dir / _OVERLAYS / name / f"{path.stem}.jpg"
        if path.stem not in stems and path.is_file() and overlay.is_file():
            for stale in path, output_dir / _DEPTH / name / path.name, overlay:
                stale.unlink(missing_ok=True)
    _log.info("%s: %d frames, shown in %s", name, len(stems), animation)
    return len(stems)


def _of_one_size(clip: _Clip, decoding: Decoding) -> Iterator[tuple[str, np.ndarray]]:
    size = None
    for stem, frame in clip.frames(decoding):
        if (size := size or frame.shape) != frame.shape:
            raise UserError(size_change(f"Frame {stem} of {clip.source}", frame.shape, size))
        yield stem, frame
