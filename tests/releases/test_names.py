"""A program written against a release still imports, and its calls still fit."""

import importlib
import json
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from tests.releases.names import parameters
from wastewatch.moved import MODULES, NAMES

HERE = Path(__file__).parent
RELEASED = {
    (file.parent.name, module): names
    for file in HERE.glob("v*/names.json")
    for module, names in json.loads(file.read_text()).items()
}


def fits(old, new):
    """Whether every call that the old parameters took is taken by the new."""
    positions = [name.rstrip("!") for name in old if not name.startswith("*")]
    required = {name.strip("*!") for name in old if name.endswith("!")}
    return (
        [name.rstrip("!") for name in new[: len(positions)]] == positions
        and {name.strip("*!") for name in old} <= {name.strip("*!") for name in new}
        and {name.strip("*!") for name in new if name.endswith("!")} <= required
    )


@pytest.mark.parametrize("release", sorted({release for release, _ in RELEASED}))
def test_every_released_name_imports_and_takes_the_same_arguments(release):
    broken = []
    for (own, path), names in RELEASED.items():
        for name, old in names.items() if own == release else ():
            try:
                new = parameters(reduce(getattr, name.split("."), importlib.import_module(path)))
            except (ImportError, AttributeError) as error:
                broken.append(f"{path}: {error}")
            else:
                broken += [f"{path}.{name}: {old} became {new}"] * bool(old and not fits(old, new))
    assert broken == []


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (["a!", "b"], ["a!", "b", "c", "*d"], True),
        (["a!", "*b"], ["a", "b"], True),
        (["a!"], ["b!"], False),
        (["a!"], ["a!", "b!"], False),
        (["a!", "b"], ["a!", "*b"], False),
        (["a!", "*b"], ["a!"], False),
    ],
)
def test_what_counts_as_the_same_arguments(old, new, wanted):
    assert fits(old, new) is wanted


def test_an_old_path_gives_the_same_module():
    for old, new in MODULES.items():
        module = importlib.import_module(f"wastewatch.{old}")
        assert module is importlib.import_module(f"wastewatch.{new}")
        assert module.__name__ == module.__spec__.name == f"wastewatch.{new}"


def test_old_paths_work_as_a_programs_first_import_and_as_a_command(tmp_path):
    program = (
        "from wastewatch.sinks.spend import imports, report; import wastewatch.schemas.kafka;"
        "from wastewatch import scanning; print(wastewatch.schemas.kafka.Position(0, 2, 5).lag, scanning.scan.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3 scan\n"
    for page in ("rules.md", "settings.md"):
        (tmp_path / page).touch()
    subprocess.run([sys.executable, "-m", "wastewatch.reference", tmp_path], check=True)
    assert "tool_loop" in (tmp_path / "rules.md").read_text()


def test_a_star_import_brings_old_names_and_new():
    names = {}
    exec("from wastewatch.schemas.kafka import *", names)
    assert names["Position"](0, 2, 5).lag == 3
    assert "ensure_topics" in names


def test_the_project_itself_needs_no_old_name():
    """mypy and the import rules see only present names, and this holds the table to names that are gone."""
    for path, names in NAMES.items():
        module = importlib.import_module(f"wastewatch.{path}")
        assert [name for name in names if name in vars(module)] == []
