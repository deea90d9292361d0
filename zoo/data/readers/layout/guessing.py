"""Finds out from the files themselves how images and labels pair up, in a layout that is unknown.

It takes a label file, looks for images with a like name, and makes patterns of each such pair. The
patterns that pair the most files are a pairing. They are what `--images` and `--labels` take.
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
from zoo.data.readers.layout.finding import LABEL_SUFFIXES, files_below
from zoo.data.readers.layout.pairing import SPLIT_WORD
from zoo.data.readers.layout.patterns import ANY_NAME, below, name_of, pattern
from zoo.errors import first_few

_WORD = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
_MAX_TRIED, _MAX_PARTNERS, _MAX_GROUPS_SHOWN = 60, 8, 10
_PAIRS_TRIED = 6

Fits = Callable[[Path, Path], bool]
"""Whether the second file could hold labels of the image that is the first."""


@dataclasses.dataclass(frozen=True)
class Pairing:
    """Holds an image pattern, a label pattern, and the image of each label file that they pair."""

    images: str
    labels: str
    pairs: dict[str, str] = dataclasses.field(compare=False)

    @property
    def flags(self) -> str:
        return f"--images={shlex.quote(self.images)} --labels={shlex.quote(self.labels)}"

    @functools.cached_property
    def count(self) -> int:
        return len(set(self.pairs.values()))


class FileIndex:
    """Indexes all files below `root`, to search them for images with labels."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._paths = {below(path, root): path for path in files_below(root)}
        self._matching = functools.cache(self._match)

    def path(self, name: str) -> Path:
        return self._paths[name]

    @functools.cached_property
    def images(self) -> list[str]:
        return [name for name, path in self._paths.items() if is_image(path)]

    @property
    def has_label_files(self) -> bool:
        """Whether any file is of a type that holds labels, apart from pictures."""
        return any(path.suffix.lower() in LABEL_SUFFIXES for path in self._paths.values())

    def pairings(self, fits: Fits, *, is_mutual: bool = False) -> list[Pairing]:
        """Returns the ways in which images and labels pair up, the largest first.

        Args:
            is_mutual: Either side could be the labels. Otherwise no file is both.
        """
        guesses: list[Pairing] = []
        for labels in itertools.islice(self._samples(), _MAX_TRIED):
            if not any(labels in known.pairs for known in guesses):
                own = (self._widest(image, labels, fits) for image in self._partners(labels))
                guesses += [guess for guess in own if guess and guess not in guesses]
        kept: list[Pairing] = []
        for candidate in sorted(guesses, key=lambda guess: (-guess.count, -len(guess.pairs))):
            image = next(iter(candidate.pairs.values()))
            larger = [guess for guess in guesses if guess.count >= candidate.count]
            is_of_labels = not is_mutual and any(image in other.pairs for other in larger)
            is_part = any(
                candidate.pairs.items() <= other.pairs.items()
                or (other.count > candidate.count and candidate.pairs.keys() <= other.pairs.keys())
                for other in kept
            )
            kept += [candidate] * (not is_part and not is_of_labels)
        return kept

    def _widest(self, image: str, labels: str, fits: Fits) -> Pairing | None:
        """Returns the largest pairing that has this pair, and whose other pairs mostly fit too."""
        if not fits(self.path(image), self.path(labels)):
            return None
        tried = (self._read(*both) for both in _patterns(image, labels))
        valid = [guess for guess in tried if guess.pairs.get(labels) == image and guess.count > 1]
        for candidate in sorted(valid, key=lambda guess: (-guess.count, -len(guess.pairs))):
            sample = list(candidate.pairs.items())[:: len(candidate.pairs) // _PAIRS_TRIED + 1]
            if 2 * sum(fits(self.path(i), self.path(k)) for k, i in sample) > len(sample):
                return candidate
        return None

    def described(self) -> list[str]:
        """Returns a line of text for each of the largest groups of files."""
        groups = sorted(self._groups.items(), key=lambda group: -len(group[1]))
        lines = [
            f"{len(names)} {suffix or 'other'} in {folder}/ "
            f"({first_few(dict.fromkeys(PurePosixPath(name).name for name in names), 3)})"
            for (folder, suffix), names in groups[:_MAX_GROUPS_SHOWN]
        ]
        return lines + ["and more"] * (len(groups) > _MAX_GROUPS_SHOWN)

    @functools.cached_property
    def _groups(self) -> dict[tuple[str, str], list[str]]:
        """The files by folder and suffix. Many folders that differ only in numbers count as one."""
        parents = {str(PurePosixPath(name).parent) for name in self._paths}
        alike = collections.Counter(re.sub(r"\d+", "*", parent) for parent in parents)
        groups = collections.defaultdict(list)
        for name in self._paths:
            path = PurePosixPath(name)
            general = re.sub(r"\d+", "*", str(path.parent))
            groups[general if alike[general] > 2 else str(path.parent), path.suffix].append(name)
        return groups

    def _samples(self) -> Iterator[str]:
        """Yields a few files of each group, taking the groups in turn."""
        ends = ([*group[:3], group[-1]] for group in sorted(self._groups.values(), key=len)[::-1])
        return iter(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*ends)))))

    @functools.cached_property
    def _images_by_word(self) -> dict[str, list[str]]:
        index = collections.defaultdict(list)
        for name in self.images:
            for word in _words(name):
                index[word].append(name)
        return index

    def _partners(self, labels: str) -> list[str]:
        """Returns the images that share the rarest words with a label file's path."""
        scores: dict[str, float] = collections.defaultdict(float)
        for word in _words(labels):
            holders = [name for name in self._images_by_word.get(word, []) if name != labels]
            for image in holders[:10_000]:
                scores[image] += 1 / len(holders) ** 2  # One rare word outweighs many common ones.
        return sorted(scores, key=lambda name: -scores[name])[:_MAX_PARTNERS]

    def _read(self, images: str, labels: str) -> Pairing:
        """Pairs files by two patterns, as `SplitFiles` would, but for all splits at once."""
        both = pattern(images), pattern(labels)
        of_images, of_labels = self._matching(images), self._matching(labels)
        if both[0].fixed_length > both[1].fixed_length:
            of_labels = {
                name: fields for name, fields in of_labels.items() if name not in of_images
            }
        keys = [key for key in both[0].fields if key in both[1].fields]
        named = [
            (name_of(fields, keys), name)
            for name, fields in of_images.items()
            if name not in of_labels and is_image(self.path(name))
        ]
        by_key, wanted = dict(named), {n: name_of(f, keys) for n, f in of_labels.items()}
        has_twins = len(set(wanted.values())) < len(wanted) and not both[1].takes_several
        if has_twins or len(by_key) < len(named):
            return Pairing(images, labels, {})
        return Pairing(images, labels, {n: by_key[k] for n, k in wanted.items() if k in by_key})

    def _match(self, text: str) -> dict[str, dict[str, str]]:
        wanted = pattern(text)
        start = f"{wanted.folder}/".lstrip("/")
        matches = (
            (n, wanted.fields_of(n[len(start) :])) for n in self._paths if n.startswith(start)
        )
        return {name: fields for name, fields in matches if fields}


def _words(name: str) -> set[str]:
    """Returns a path's runs of letters and of digits, and its whole folder and file names."""
    whole = name.rpartition(".")[0] or name
    return {*re.findall(r"[^\W\d_]+|\d+", whole), *(f"/{part}" for part in whole.split("/"))}


def _patterns(image: str, labels: str) -> Iterator[tuple[str, str]]:
    """Yields the patterns that could have made this pair, from the narrowest to the widest."""
    paths = PurePosixPath(image), PurePosixPath(labels)
    splits = [SPLIT_WORD.findall(str(path.parent)) for path in paths]
    if all(splits) and splits[0][0] != splits[1][0]:
        return
    split = [*splits[0], None][0]
    shared = [p for p in paths[0].parts[:-1] if p in paths[1].parts[:-1] and p != split]
    suffixes = [(paths[0].suffix, paths[1].suffix), (".*", paths[1].suffix)]

    def written(path: PurePosixPath, fields: dict[str, str], stem: str) -> str:
        text = "/".join([*(fields.get(part, part) for part in path.parts[:-1]), stem])
        return SPLIT_WORD.sub(lambda word: "{split}" if word[0] == split else word[0], text)

    for name, stems in _names(*paths, shared):
        for depth, (first, second) in itertools.product(range(len(shared) + 1), suffixes):
            varying = [folder for folder in shared[len(shared) - depth :] if folder != name]
            fields = {folder: f"{{part{n or ''}}}" for n, folder in enumerate(varying)}
            fields[name] = ANY_NAME
            both = (
                written(paths[0], fields, stems[0]) + first,
                written(paths[1], fields, stems[1]) + second,
            )
            if both[0] != both[1] and all(ANY_NAME in text for text in both):
                yield both


def _names(
    first: PurePosixPath, second: PurePosixPath, folders: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yields what `{name}` may stand for, each with the two stems as patterns."""
    image, labels = first.stem, second.stem
    words = _WORD.findall(image), _WORD.findall(labels)
    blocks = difflib.SequenceMatcher(None, *words, autojunk=False).get_matching_blocks()
    runs = ["".join(words[0][start : start + size]).strip("-_. ") for start, _, size in blocks]
    for run in sorted(filter(None, runs), key=len, reverse=True)[:3]:
        for cut in str.partition, str.rpartition:
            yield run, [ANY_NAME.join(cut(stem, run)[::2]) for stem in (image, labels)]
    for folder in folders[-1:]:  # A folder for each image.
        own = image.replace(folder, ANY_NAME)
        stems = [labels, *["*"] * (first.parent != second.parent)]
        yield from ((folder, [own, stem]) for stem in stems)
