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
    names: Sequence[str], known: Sequence[NamedClass], given: ClassMap, setting: str
) -> list[list[NamedClass]]:
    """For each of the data's `names`, those of a model's `known` classes that it stands for.

    What is not `given` goes by name: first as it is spelt, and then by a synonym.

    Args:
        setting: Where `given` comes from, for messages.
    """
    for name in given.keys() - set(names):
        raise UserError(f"{setting} has {name!r}, and the data has not. {_advice(name, names)}")
    index = _Index(known)
    matches = {name: index.named(targets, setting) for name, targets in given.items()}
    for find in index.same, index.spelt_like, index.synonymous:
        taken = {each for found in matches.values() for each in found}
        for name in names:
            if name not in matches and len(found := find(name) - taken) == 1:
                matches[name] = list(found)
                taken |= found
    return [matches.get(name, []) for name in names]


def log_matches(
    names: Sequence[str], matches: Sequence[Sequence[NamedClass]], setting: str, fate: str
) -> list[str]:
    """Returns the names without a match. `fate` says what becomes of those."""
    pairs = {
        name: " + ".join(each.name for each in found)
        for name, found in zip(names, matches, strict=True)
    }
    unmatched = [name for name, theirs in pairs.items() if not theirs]
    renamed = [f"{name} = {theirs}" for name, theirs in pairs.items() if theirs not in ("", name)]
    others = f", some by other names: {first_few(renamed, 30)}" if renamed else ""
    _log.info("The model knows %d of %d classes%s", len(names) - len(unmatched), len(names), others)
    if unmatched:
        _log.warning(
            "No match for %s. %s To name one: --set '%s={YOURS: THE_MODELS}'.",
            first_few(unmatched, 30),
            fate,
            setting,
        )
    return unmatched


class _Index:
    def __init__(self, known: Sequence[NamedClass]) -> None:
        self._exact = {each.name: each for each in known}
        self._by_name: dict[str, set[NamedClass]] = {}
        self._by_synonym: dict[str, set[NamedClass]] = {}
        usual = {_folded(word): group for group in SYNONYMS for word in group}
        for each in known:
            self._by_name.setdefault(_folded(each.name), set()).add(each)
            for word in *each.synonyms, *usual.get(_folded(each.name), ()):
                self._by_synonym.setdefault(_folded(word), set()).add(each)

    def same(self, name: str) -> set[NamedClass]:
        return {self._exact[name]} if name in self._exact else set()

    def spelt_like(self, name: str) -> set[NamedClass]:
        return self._by_name.get(_folded(name), set())

    def synonymous(self, name: str) -> set[NamedClass]:
        """Also in the other number."""
        word = _folded(name)
        forms = word, word + "s", word.removesuffix("s"), word.removesuffix("es")
        found = (each.get(form) for form in forms for each in (self._by_name, self._by_synonym))
        return next(filter(None, found), set())

    def named(self, names: str | Sequence[str] | None, setting: str) -> list[NamedClass]:
        found: dict[NamedClass, None] = {}
        for name in [names] if isinstance(names, str) else names or ():
            if len(one := self.same(name) or self.spelt_like(name) or self.synonymous(name)) != 1:
                advice = _advice(name, list(self._exact))
                raise UserError(f"{setting} has {name!r}, and the model has not. {advice}")
            found |= dict.fromkeys(one)
        return list(found)


def _folded(name: str) -> str:
    return re.sub(r"[\s_\-./]+", "", unicodedata.normalize("NFKC", name).casefold())


def _advice(name: str, known: Sequence[str]) -> str:
    guess = suggestion(name, known).partition("Choose from")[0]
    return f"{guess}Its classes are {first_few(known, 100)}."
