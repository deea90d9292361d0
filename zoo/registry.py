"""Finds by name what the package and its users register: models, networks, losses, data, tasks."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from zoo.errors import UserError, suggestion

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    """Entries by name. `kind` is what messages call one."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, Entry] = {}
        self._modules: dict[str, str | None] = {}

    def add(self, name: str, entry: Entry, module: str | None = None) -> None:
        """Adds an entry. Only the `module` that owns a name may replace it, as notebooks do."""
        if name in self._entries and (module is None or self._modules[name] != module):
            owner = self._modules[name]
            taken = f"{owner} has registered" if owner else f"There is the {self._kind}"
            raise UserError(f"{taken} {name} already. Choose another name.")
        self._entries[name], self._modules[name] = entry, module

    def find(
        self, name: str, where: Callable[[Entry], bool] = lambda _: True, kind: str | None = None
    ) -> Entry:
        """Returns the entry if `where` holds for it, or raises an error that lists the choices."""
        if name not in (names := [key for key, each in self.items() if where(each)]):
            advice = suggestion(name, names) if names else "Name its module in model.imports."
            raise UserError(f"Unknown {kind or self._kind} {name!r}. {advice}")
        return self[name]

    def nearest(self, subclass: type, class_of: Callable[[Entry], type]) -> Entry | None:
        """Returns the entry whose class is `subclass`, or else its closest base."""
        by_class = {class_of(each): each for each in self.values()}
        return next((by_class[base] for base in subclass.__mro__ if base in by_class), None)

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
