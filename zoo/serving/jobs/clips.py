"""Runs a tracker over video files and folders of frames."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo import console, files
from zoo.data.clips import gaps, in_natural_order, size_change
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.panoptic import dvps
from zoo.data.readers.panoptic.layout import by_stem
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.formats import MakeWriter
from zoo.data.writers.panoptic import write_depth
from zoo.errors import UserError
from zoo.serving.jobs.folders import input_files
from zoo.serving.jobs.job import Draft, Source, open_job
from zoo.serving.predictors.video import VideoPredictor
from zoo.serving.results.base import Input
from zoo.serving.video import video_files

_log = logging.getLogger(__name__)

_OVERLAYS, _MAPS, _DEPTH = "overlays", "panoptic_maps", "depth"
_NO_FRAME = re.compile(r"[._]depth(_[\d.]+)?$|_gtFine_")  # What some layouts keep beside frames.


def predict_clips(
    predictor: VideoPredictor,
    source: Path,
    output_dir: Path,
    labels: MakeWriter | None = None,
    settings: str | None = None,
) -> int:
    """Tracks through a video file, or each video and folder of frames at or below `source`.

    Returns the number of frames. Clips that fail are reported after all the rest. `labels` and
    `settings` are as in `predict_files`.
    """
    with open_job(predictor, _find_clips(source, output_dir), output_dir, labels, settings) as job:
        for clip in job.pending:
            with job.predicting(clip) as draft:
                _predict(predictor, clip, draft, job.dataset)
                overlay = output_dir / clip.outputs[0]
                _log.info("%s: %d frames, shown in %s", _name(clip), draft.images, overlay)
    return job.images


def _find_clips(source: Path, output_dir: Path) -> list[Source]:
    """Lists the clips. A video's output keeps its suffix only where names would clash."""
    root, paths = input_files(source, output_dir, IMAGE_SUFFIXES + video_files.VIDEO_SUFFIXES)
    frames: dict[Path, list[Path]] = {}
    for path in filter(is_image, paths):
        if _NO_FRAME.search(path.stem):
            continue
        name = Path(root.name or "frames") if path.parent == root else path.parent.relative_to(root)
        if in_dvps := dvps.FILE_STEM.fullmatch(path.stem):
            name /= in_dvps["clip"]
        if name in frames and frames[name][0].parent != path.parent:
            raise UserError(f"{root} and a folder in it share a name. Predict them one by one.")
        frames.setdefault(name, []).append(path)
    clips = {name: _clip(name, own[0].parent, own) for name, own in frames.items()}
    for path in itertools.filterfalse(is_image, paths):
        name = path.relative_to(root)
        name = name if name.with_suffix("") in clips else name.with_suffix("")
        clips[name] = _clip(name, path)
    if not clips:
        raise UserError(f"{source} holds labels or depth maps, and no frames. Check --input.")
    return list(clips.values())


def _clip(name: Path, path: Path, frames: Sequence[Path] = ()) -> Source:
    folders = tuple(kind / name for kind in (_OVERLAYS, _MAPS, _DEPTH))
    return Source(path, _OVERLAYS / name, (".mp4",), folders, tuple(frames))


def _name(clip: Source) -> Path:
    return clip.stem.relative_to(_OVERLAYS)


def _predict(
    predictor: VideoPredictor, clip: Source, draft: Draft, dataset: DatasetWriter | None
) -> None:
    rate = video_files.USUAL_RATE if clip.frames else video_files.frame_rate(clip.path)
    length = len(clip.frames) or video_files.frame_count(clip.path)
    frames = console.track(_frames(clip, predictor.decoding), str(_name(clip)), length)
    (overlays, maps, depths), follow, shape = clip.frame_folders, predictor.follower(), None
    with video_files.writing(draft.place(clip.outputs[0]), rate) as append:
        for stem, item in frames:
            if (shape := shape or item.image.shape) != item.image.shape:
                raise UserError(
                    size_change(f"Frame {stem} of {clip.path}", item.image.shape, shape)
                )
            prediction = follow(item.image)
            result = predictor.result(item, prediction)
            names = overlays / f"{stem}.jpg", maps / f"{stem}.png", depths / f"{stem}.png"
            with draft.image(names) as (overlay, label_map, depth):
                files.write_jpeg(overlay, picture := result.plot())
                predictor.write_map(label_map, prediction, clip.path)
                if "depth" in prediction:
                    write_depth(depth, prediction["depth"])
                if dataset is not None:
                    dataset.add(f"{_name(clip)}/{stem}", result)
                append(np.asarray(picture), item.time)


def _frames(clip: Source, decoding: Decoding) -> Iterator[tuple[str, Input]]:
    """Yields each frame with the name of its outputs."""
    if not clip.frames:
        yield from ((f"{each.frame:06d}", each) for each in video_files.read_inputs(clip.path))
        return
    paths = by_stem(clip.frames)
    names = in_natural_order(paths)
    for message in gaps(clip.path, names).values():
        raise UserError(message)
    for number, name in enumerate(names):
        yield name, Input(read_image(paths[name], decoding), clip.path, number)
