"""Names a subject's keypoints, and says how they are joined, mirrored and scored."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.data.instances import Instance
from zoo.data.objects import Objects
from zoo.data.records import Dataset

Pair = tuple[str, str]

UNLABELLED, HIDDEN, VISIBLE = range(3)
"""A keypoint's visibility, as COCO numbers it. A hidden keypoint's place is known."""

_COCO_SIDES = {"eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_COCO_SIDES |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
_COCO_SIGMAS = {"nose": 0.026} | {
    f"{side}_{part}": sigma for part, sigma in _COCO_SIDES.items() for side in ("left", "right")
}
_MIN_SCORE = 0.1  # On mouse frames, it keeps over 90% of right keypoints, and 5% of absent ones.
_USUAL_SIGMA = 0.07  # About the mean of COCO's.
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_OTHER_SIDE = {"left": "right", "l": "r", "lf": "rf", "lh": "rh", "lb": "rb"}
_OTHER_SIDE |= {"fl": "fr", "hl": "hr", "bl": "br"}
_OTHER_SIDE |= {right: left for left, right in _OTHER_SIDE.items()}


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """The K keypoints of a data set, in their order.

    Attributes:
        edges: The pairs of names that an overlay joins.
        flip_pairs: The pairs of names that change places in a mirror. None if they are not known.
        has_order: False if the names are merely in the order in which someone clicked.
    """

    names: tuple[str, ...] = ()
    edges: tuple[Pair, ...] = ()
    flip_pairs: tuple[Pair, ...] | None = None
    has_order: bool = True

    @classmethod
    def union(cls, skeletons: Iterable["Skeleton"]) -> "Skeleton":
        """Joins skeletons by their keypoints' names, as those of several classes."""
        own = [each for each in dict.fromkeys(skeletons) if each.names]
        pairs = [pair for each in own for pair in each.flip_pairs or ()]
        is_known = own and all(each.flip_pairs is not None for each in own)
        return cls(
            tuple(dict.fromkeys(name for each in own for name in each.names)),
            tuple(dict.fromkeys(edge for each in own for edge in each.edges)),
            tuple(dict.fromkeys(pairs)) if is_known else None,
            all(each.has_order for each in own),
        )

    @classmethod
    def of_indices(
        cls, names: Sequence[str], edges: Iterable[Sequence[int]], flips: Sequence[int] | None
    ) -> "Skeleton":
        """Undoes `edge_indices` and `flip_indices`."""
        pairs = tuple((names[a], names[b]) for a, b in enumerate(flips or ()) if a < b)
        return cls(
            tuple(names), tuple((names[a], names[b]) for a, b in edges), pairs if flips else None
        )

    @property
    def edge_indices(self) -> list[list[int]]:
        """The `edges`, by places in the names."""
        return [[self.names.index(name) for name in edge] for edge in self.edges]

    @property
    def flip_indices(self) -> list[int] | None:
        """The place of the keypoint that each becomes in a mirror, if that is known."""
        if self.flip_pairs is None:
            return None
        others = dict(self.flip_pairs) | {second: first for first, second in self.flip_pairs}
        return [self.names.index(others.get(name, name)) for name in self.names]

    def arranged(self, keypoints: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Puts `[N, len(names), 3]` into this order, `[N, K, 3]`. Missing ones are unlabelled."""
        places = {name: place for place, name in enumerate(names)}
        padded = np.pad(keypoints, [(0, 0), (0, 1), (0, 0)])
        return padded[:, [places.get(name, -1) for name in self.names]].astype(np.float32)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Subjects(Objects):
    """Objects whose field "keypoints", `[N, K, 3]`, follows a `skeleton`."""

    skeleton: Skeleton = Skeleton()

    @classmethod
    def of_objects(cls, objects: Objects, keypoints: np.ndarray, skeleton: Skeleton) -> "Subjects":
        own = {field.name: getattr(objects, field.name) for field in dataclasses.fields(Objects)}
        own["fields"] = {**objects.fields, "keypoints": keypoints}
        return cls(**own, skeleton=skeleton)

    @classmethod
    def of_parts(cls, objects: Objects, parts: Sequence[tuple[Skeleton, np.ndarray]]) -> "Subjects":
        """Joins each object's own skeleton and `[K, 3]` keypoints by the keypoints' names."""
        skeleton = Skeleton.union(own for own, _ in parts)
        rows = [skeleton.arranged(keypoints[None], own.names) for own, keypoints in parts]
        keypoints = np.reshape(rows, (len(rows), len(skeleton.names), 3))
        return cls.of_objects(objects, keypoints, skeleton)


@dataclasses.dataclass(frozen=True)
class KeypointDataset(Dataset):
    """A data set whose objects have "keypoints" in the order of its `skeleton`."""

    skeleton: Skeleton = dataclasses.field(kw_only=True)


def visibility_of(subject: Instance) -> np.ndarray:
    """Returns that of each keypoint, `[K]`. Of a prediction's, the unsure ones are unlabelled."""
    last = subject.fields["keypoints"].reshape(-1, 3)[:, 2]
    return last if subject.score is None else np.where(last >= _MIN_SCORE, VISIBLE, UNLABELLED)


def numbered_names(count: int) -> tuple[str, ...]:
    """Returns the names of keypoints that their format does not name."""
    return tuple(f"point_{place}" for place in range(count))


def pairs_by_name(names: Sequence[str]) -> tuple[Pair, ...] | None:
    """Pairs names that differ in a side alone, as `left_eye` and `right_eye` do.

    It returns None unless that accounts for all sides. Numbered names, as `paw1`, may hide one, and
    so may two names that differ only in an l and an r, as `lpaw` and `rpaw` do.
    """
    by_words = {tuple(word.lower() for word in _WORDS.findall(name)): name for name in names}
    if len(by_words) < len(names):
        return None
    pairs = []
    for words, name in by_words.items():
        mirrored = tuple(_OTHER_SIDE.get(word, word) for word in words)
        is_central = mirrored == words
        if mirrored not in by_words or (is_central and re.search(r"\d|left|right", name, re.I)):
            return None
        if words < mirrored:
            pairs.append((name, by_words[mirrored]))
    central = [name.lower() for name in names if not any(name in pair for pair in pairs)]
    if len({name.replace("r", "l") for name in central}) < len(central):
        return None
    return tuple(pairs) or None


def sigmas_of(names: Sequence[str]) -> list[float]:
    """Returns how much people's labels of each keypoint vary, for OKS. COCO measured its own."""
    is_coco = set(names) == _COCO_SIGMAS.keys()
    return [_COCO_SIGMAS[name] if is_coco else _USUAL_SIGMA for name in names]


def _coco_person() -> Skeleton:
    names = tuple(_COCO_SIGMAS)
    limbs = "ear eye", "shoulder elbow", "elbow wrist", "shoulder hip", "hip knee", "knee ankle"
    edges = [(f"left_{part}", f"right_{part}") for part in ("shoulder", "hip")]
    for side in "left", "right":
        edges += [(f"{side}_{a}", f"{side}_{b}") for a, b in map(str.split, limbs)]
        edges.append(("nose", f"{side}_eye"))
    return Skeleton(names, tuple(edges), pairs_by_name(names))


COCO_PERSON = _coco_person()
