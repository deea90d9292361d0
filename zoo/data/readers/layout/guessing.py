"""Finds out from the files themselves how images and labels pair up, in a layout that is unknown.

It takes a label file, looks for images with a like name, and makes patterns of each such pair. The
patterns that pair the most files are a reading. They are what `--images` and `--labels` take.
"""

import collections
import dataclasses
import difflib
import functools
import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.pairing import SPLIT_WORD
from zoo.data.readers.layout.patterns import ANY_NAME, below, name_of, pattern
from zoo.errors import first_few

_WORD = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
_MOST_TRIED, _MOST_PARTNERS, _MOST_GROUPS_SHOWN = 60, 8, 10
_PAIRS_TRIED = 6

Fits = Callable[[Path, Path], bool]
"""Whether the second file could hold labels of the image that is the first."""


@dataclasses.dataclass(frozen=True)
class Reading:
    """Two patterns, and the image of each label file that they pair, by path within the root."""

    images: str
    labels: str
    pairs: dict[str, str] = dataclasses.field(compare=False)

    @property
    def flags(self) -> str:
        return f"--images={shlex.quote(self.images)} --labels={shlex.quote(self.labels)}"

    @functools.cached_property
    def count(self) -> int:
        return len(set(self.pairs.values()))


class Folder:
    """All files below `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._paths = {below(path, root): path for path in files_below(root)}
        self._matching = functools.cache(self._match)

    def path(self, name: str) -> Path:
        return self._paths[name]

    @functools.cached_property
    def images(self) -> list[str]:
        return [name for name, path in self._paths.items() if is_image(path)]

    def readings(self, fits: Fits, *, is_mutual: bool = False) -> list[Reading]:
        """The largest first.

        Args:
            is_mutual: Either side could be the labels. Else images are no reading's labels.
        """
        found: list[Reading] = []
        for labels in itertools.islice(self._samples(), _MOST_TRIED):
            if not any(labels in each.pairs for each in found):
                own = (self._widest(image, labels, fits) for image in self._partners(labels))
                found += [each for each in own if each and each not in found]
        kept: list[Reading] = []
        for each in sorted(found, key=lambda each: (-each.count, -len(each.pairs))):
            image, larger = (
                next(iter(each.pairs.values())),
                [o for o in found if o.count >= each.count],
            )
            is_of_labels = not is_mutual and any(image in other.pairs for other in larger)
            is_part = any(
                each.pairs.items() <= other.pairs.items()
                or (other.count > each.count and each.pairs.keys() <= other.pairs.keys())
                for other in kept
            )
            kept += [each] * (not is_part and not is_of_labels)
        return kept

    def _widest(self, image: str, labels: str, fits: Fits) -> Reading | None:
        """Of the readings that hold this pair, and whose other pairs mostly fit as well."""
        if not fits(self.path(image), self.path(labels)):
            return None
        tried = (self._read(*both) for both in _patterns(image, labels))
        valid = [each for each in tried if each.pairs.get(labels) == image and each.count > 1]
        for each in sorted(valid, key=lambda each: (-each.count, -len(each.pairs))):
            sample = list(each.pairs.items())[:: len(each.pairs) // _PAIRS_TRIED + 1]
            if 2 * sum(fits(self.path(i), self.path(k)) for k, i in sample) > len(sample):
                return each
        return None

    def described(self) -> list[str]:
        """A line for each of its largest groups of files."""
        groups = sorted(self._groups.items(), key=lambda each: -len(each[1]))
        lines = [
            f"{len(names)} {suffix or 'other'} in {folder}/ "
            f"({first_few(dict.fromkeys(PurePosixPath(each).name for each in names), 3)})"
            for (folder, suffix), names in groups[:_MOST_GROUPS_SHOWN]
        ]
        return lines + ["and more"] * (len(groups) > _MOST_GROUPS_SHOWN)

    @functools.cached_property
    def _groups(self) -> dict[tuple[str, str], list[str]]:
        """By folder and suffix. Many folders that differ only in numbers are one."""
        parents = {str(PurePosixPath(each).parent) for each in self._paths}
        alike = collections.Counter(re.sub(r"\d+", "*", each) for each in parents)
        groups = collections.defaultdict(list)
        for name in self._paths:
            path = PurePosixPath(name)
            general = re.sub(r"\d+", "*", str(path.parent))
            groups[general if alike[general] > 2 else str(path.parent), path.suffix].append(name)
        return groups

    def _samples(self) -> Iterator[str]:
        """From each group in turn."""
        ends = ([*each[:3], each[-1]] for each in sorted(self._groups.values(), key=len)[::-1])
        return iter(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*ends)))))

    @functools.cached_property
    def _images_by_word(self) -> dict[str, list[str]]:
        index = collections.defaultdict(list)
        for name in self.images:
            for word in _words(name):
                index[word].append(name)
        return index

    def _partners(self, labels: str) -> list[str]:
        """The images that share its rarest words."""
        scores: dict[str, float] = collections.defaultdict(float)
        for word in _words(labels):
            holders = [each for each in self._images_by_word.get(word, []) if each != labels]
            for each in holders[:10_000]:
                scores[each] += 1 / len(holders) ** 2  # One rare word outweighs many common ones.
        return sorted(scores, key=lambda each: -scores[each])[:_MOST_PARTNERS]

    def _read(self, images: str, labels: str) -> Reading:
        """As a `Place` would, for all splits at once."""
        both = pattern(images), pattern(labels)
        of_images, of_labels = self._matching(images), self._matching(labels)
        if both[0].fixed_length > both[1].fixed_length:
            of_labels = {name: each for name, each in of_labels.items() if name not in of_images}
        keys = [each for each in both[0].fields if each in both[1].fields]
        named = [
            (name_of(fields, keys), name)
            for name, fields in of_images.items()
            if name not in of_labels and is_image(self.path(name))
        ]
        by_key, wanted = dict(named), {n: name_of(f, keys) for n, f in of_labels.items()}
        has_twins = len(set(wanted.values())) < len(wanted) and not both[1].takes_several
        if has_twins or len(by_key) < len(named):
            return Reading(images, labels, {})
        return Reading(images, labels, {n: by_key[k] for n, k in wanted.items() if k in by_key})

    def _match(self, text: str) -> dict[str, dict[str, str]]:
        wanted = pattern(text)
        start = f"{wanted.folder}/".lstrip("/")
        found = ((n, wanted.fields_of(n[len(start) :])) for n in self._paths if n.startswith(start))
        return {name: fields for name, fields in found if fields}


def _words(name: str) -> set[str]:
    """Of letters or of digits, and whole names of folders and of the file."""
    whole = name.rpartition(".")[0] or name
    return {*re.findall(r"[^\W\d_]+|\d+", whole), *(f"/{each}" for each in whole.split("/"))}


def _patterns(image: str, labels: str) -> Iterator[tuple[str, str]]:
    """Those that could have made the pair, from the narrowest to the widest."""
    paths = PurePosixPath(image), PurePosixPath(labels)
    splits = [SPLIT_WORD.findall(str(each.parent)) for each in paths]
    if all(splits) and splits[0][0] != splits[1][0]:
        return
    split = [*splits[0], None][0]
    shared = [p for p in paths[0].parts[:-1] if p in paths[1].parts[:-1] and p != split]
    suffixes = [(paths[0].suffix, paths[1].suffix), (".*", paths[1].suffix)]

    def written(path: PurePosixPath, fields: dict[str, str], stem: str) -> str:
        text = "/".join([*(fields.get(each, each) for each in path.parts[:-1]), stem])
        return SPLIT_WORD.sub(lambda word: "{split}" if word[0] == split else word[0], text)

    for name, stems in _names(*paths, shared):
        for depth, (first, second) in itertools.product(range(len(shared) + 1), suffixes):
            varying = [each for each in shared[len(shared) - depth :] if each != name]
            fields = {each: f"{{part{n or ''}}}" for n, each in enumerate(varying)} | {
                name: ANY_NAME
            }
            both = (
                written(paths[0], fields, stems[0]) + first,
                written(paths[1], fields, stems[1]) + second,
            )
            if both[0] != both[1] and all(ANY_NAME in each for each in both):
                yield both


def _names(
    first: PurePosixPath, second: PurePosixPath, folders: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """What `{name}` may stand for, with the two stems as patterns."""
    image, labels = first.stem, second.stem
    words = _WORD.findall(image), _WORD.findall(labels)
    blocks = difflib.SequenceMatcher(None, *words, autojunk=False).get_matching_blocks()
    runs = ["".join(words[0][start : start + size]).strip("-_. ") for start, _, size in blocks]
    for run in sorted(filter(None, runs), key=len, reverse=True)[:3]:
        for cut in str.partition, str.rpartition:
            yield run, [ANY_NAME.join(cut(each, run)[::2]) for each in (image, labels)]
    for folder in folders[-1:]:  # A folder for each image.
        own = image.replace(folder, ANY_NAME)
        stems = [labels, *["*"] * (first.parent != second.parent)]
        yield from ((folder, [own, each]) for each in stems)
