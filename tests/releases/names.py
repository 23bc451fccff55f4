"""The public names of the installed release: `python tests/releases/names.py > tests/releases/vN/names.json`."""

import ast
import importlib
import inspect
import json
import sys
from pathlib import Path

import wastewatch

_PARTS = ("analysis", "pricing", "runtime", "schemas", "sinks", "sources", "streams")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def parameters(value):
    """Names in order. A required one ends in `!`, and `*` stands before one that has no position."""
    try:
        found = inspect.signature(value).parameters.values() if callable(value) else ()
    except (ValueError, TypeError, NameError):
        return []
    return [
        f"{'*' * (each.kind is each.KEYWORD_ONLY)}{each.name}{'!' * (each.default is each.empty)}"
        for each in found
        if each.kind not in _VARIADIC and not each.name.startswith("_")
    ]


def _defined(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((target.id, node) for target in targets if isinstance(target, ast.Name))


def _names(module):
    for name, node in _defined(ast.parse(Path(module.__file__).read_text()).body):
        value = getattr(module, name)
        if name.startswith("_") or name == "log" or type(value).__name__ == "TypeVar":
            continue
        yield name, parameters(value) if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
        for member, _ in _defined(node.body) if isinstance(node, ast.ClassDef) else ():
            if not member.startswith("_") and hasattr(value, member):
                yield f"{name}.{member}", parameters(getattr(value, member))


def _modules():
    app = Path(wastewatch.__file__).parent
    for package, folder in {"wastewatch": app, **{f"wastewatch.{part}": app.parent / part for part in _PARTS}}.items():
        for file in sorted(folder.rglob("*.py")):
            parts = [part for part in file.relative_to(folder).with_suffix("").parts if part != "__init__"]
            if not any(part.startswith("_") for part in parts):
                yield importlib.import_module(".".join([package, *parts]))


if __name__ == "__main__":
    lines = [f"{json.dumps(module.__name__)}: {json.dumps(dict(_names(module)))}" for module in _modules()]
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
