"""The import hook that serves the table in `moved`."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

from wastewatch.moved import MODULES, NAMES

_ROOT = "wastewatch."
_OLD_PACKAGES = {path.rpartition(".")[0] for path in MODULES}


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_ROOT):
            return None
        short = name.removeprefix(_ROOT)
        if short in MODULES:
            return ModuleSpec(name, _MovedLoader(_ROOT + MODULES[short]))  # type: ignore[arg-type]
        if short not in NAMES and short not in _OLD_PACKAGES:
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if short in NAMES and spec:
            spec.loader = _RenamingLoader(spec.loader, NAMES[short])  # type: ignore[assignment]
        # A package whose modules have all left is an empty one.
        return spec or (ModuleSpec(name, None, is_package=True) if short in _OLD_PACKAGES else None)


class _MovedLoader:
    def __init__(self, present: str) -> None:
        self._present = present

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._present)

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        spec: Any = find_spec(self._present)
        code: CodeType = spec.loader.get_code(self._present)
        return code


class _RenamingLoader:
    """Loads a module with its own loader, and then gives it the old names."""

    def __init__(self, loader: Any, names: dict[str, str]) -> None:
        self._loader = loader
        self._names = names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        vars(module)["__getattr__"] = partial(self._look_up, module)
        for old, new in self._names.items():
            owner, _, member = old.rpartition(".")
            if owner:
                setattr(getattr(module, owner), member, _alias(getattr(module, owner), new))

    def _look_up(self, module: ModuleType, name: str) -> Any:
        if name == "__all__":
            # For `import *`, which would otherwise take only the present names.
            return [each for each in [*vars(module), *self._names] if not each.startswith("_") and "." not in each]
        if name not in self._names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        home, _, new = self._names[name].rpartition(":")
        return getattr(importlib.import_module(_ROOT + home) if home else module, new)


def _alias(owner: type, new: str) -> Any:
    if callable(method := getattr(owner, new, None)):
        return method
    return property(lambda self: getattr(self, new), lambda self, value: setattr(self, new, value))
