"""Finds which of a model's classes each of the data's classes is."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence

from zoo.errors import UserError, first_few, suggestion
from zoo.hub.class_names import SYNONYMS, NamedClass

_log = logging.getLogger(__name__)

ClassMap = Mapping[str, str | Sequence[str] | None]
"""From a class of the data to the model's class, to several that it unites, or to none."""


def match_classes(
    names: Sequence[str], known: Sequence[NamedClass], class_map: ClassMap, setting: str
) -> list[list[NamedClass]]:
    """Returns, for each of the data's class `names`, the model's `known` classes that it matches.

    A class that `class_map` lacks is matched by name: first as it is spelt, then by a synonym.

    Args:
        setting: The name of the setting that `class_map` comes from, for messages.
    """
    for name in class_map.keys() - set(names):
        raise UserError(
            f"{setting} names {name!r}, which is not a class of the data. {_advice(name, names)}"
        )
    index = _Index(known)
    matches = {name: index.named(targets, setting) for name, targets in class_map.items()}
    for find in index.same, index.spelt_like, index.synonymous:
        taken = {match for candidates in matches.values() for match in candidates}
        for name in names:
            if name not in matches and len(candidates := find(name) - taken) == 1:
                matches[name] = list(candidates)
                taken |= candidates
    return [matches.get(name, []) for name in names]


def log_matches(
    names: Sequence[str], matches: Sequence[Sequence[NamedClass]], setting: str, fate: str
) -> None:
    """Logs the matches, and warns of the names without one. `fate` says what becomes of those."""
    pairs = {
        name: " + ".join(match.name for match in classes)
        for name, classes in zip(names, matches, strict=True)
    }
    unmatched = [name for name, theirs in pairs.items() if not theirs]
    renamed = [f"{name} = {theirs}" for name, theirs in pairs.items() if theirs not in ("", name)]
    others = f", some by other names: {first_few(renamed, 30)}" if renamed else ""
    _log.info("The model knows %d of %d classes%s", len(names) - len(unmatched), len(names), others)
    if unmatched:
        _log.warning(
            "No match for %s. %s To match one by hand: --set '%s={YOUR_CLASS: MODEL_CLASS}'.",
            first_few(unmatched, 30),
            fate,
            setting,
        )


class _Index:
    def __init__(self, known: Sequence[NamedClass]) -> None:
        self._exact = {named.name: named for named in known}
        self._by_name: dict[str, set[NamedClass]] = {}
        self._by_synonym: dict[str, set[NamedClass]] = {}
        usual = {_folded(word): group for group in SYNONYMS for word in group}
        for named in known:
            self._by_name.setdefault(_folded(named.name), set()).add(named)
            for word in *named.synonyms, *usual.get(_folded(named.name), ()):
                self._by_synonym.setdefault(_folded(word), set()).add(named)

    def same(self, name: str) -> set[NamedClass]:
        return {self._exact[name]} if name in self._exact else set()

    def spelt_like(self, name: str) -> set[NamedClass]:
        return self._by_name.get(_folded(name), set())

    def synonymous(self, name: str) -> set[NamedClass]:
        """Finds classes by synonym, in the singular or the plural."""
        word = _folded(name)
        forms = word, word + "s", word.removesuffix("s"), word.removesuffix("es")
        candidates = (
            index.get(form) for form in forms for index in (self._by_name, self._by_synonym)
        )
        return next(filter(None, candidates), set())

    def named(self, names: str | Sequence[str] | None, setting: str) -> list[NamedClass]:
        classes: dict[NamedClass, None] = {}
        for name in [names] if isinstance(names, str) else names or ():
            if len(one := self.same(name) or self.spelt_like(name) or self.synonymous(name)) != 1:
                advice = _advice(name, list(self._exact))
                raise UserError(
                    f"{setting} names {name!r}, which is not a class of the model. {advice}"
                )
            classes |= dict.fromkeys(one)
        return list(classes)


def _folded(name: str) -> str:
    return re.sub(r"[\s_\-./]+", "", unicodedata.normalize("NFKC", name).casefold())


def _advice(name: str, known: Sequence[str]) -> str:
    guess = suggestion(name, known).partition("Choose from")[0]
    return f"{guess}Its classes are {first_few(known, 100)}."
