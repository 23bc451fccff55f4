"""Finding the modules that add a rule, a provider API, a file format, a signal or a command. None is registered."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any


def modules_in(package: str) -> list[ModuleType]:
    """Imports the modules and packages directly inside the package, in the order of their names."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [importlib.import_module(f"{package}.{module.name}") for module in found]


def values_in(package: str, name: str) -> list[Any]:
    """What each module of the package defines under that name, if it does."""
    return [getattr(module, name) for module in modules_in(package) if hasattr(module, name)]


def namesakes_in(package: str) -> list[Any]:
    """From each module of the package, the class that gives itself the module's `name`."""
    return [
        member
        for module in modules_in(package)
        for member in vars(module).values()
        if isinstance(member, type) and f"{package}.{vars(member).get('name')}" == module.__name__
    ]
