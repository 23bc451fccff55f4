"""The client as users install it, in fresh environments: `make test-client`."""

import json
import shutil
import subprocess
import uuid
import zipfile
from contextlib import ExitStack
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.client.environments import Environment, files_in, resolve, run, uv
from tests.client.test_packaging import CLIENT, FOLDERS, ROOT
from tests.sources.emitter.test_delivery import events_on
from tests.support.processes import Service, wait_for, wastewatch
from wastewatch.settings import load_settings

pytestmark = pytest.mark.installs

AGENT = Path(__file__).with_name("agent.py")
API = "from wastewatch import *; print(Watch('support', file='calls.jsonl'))"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, so that builds leave nothing behind in this one."""
    folder = tmp_path_factory.mktemp("clone")
    leftovers = shutil.ignore_patterns("__pycache__", "build", "dist", "*.egg-info")
    for name in ("client", *FOLDERS.values()):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=leftovers)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "The working tree"]):
        run(*git, *words)
    return folder


@pytest.fixture(scope="module")
def sources(clone):
    """Every file that an install should have, by its path in the package."""
    return {
        str(Path(*package.split(".")[1:], file.relative_to(clone / folder))): file.read_bytes()
        for package, folder in FOLDERS.items()
        for file in files_in(clone / folder)
    }


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """Built from an sdist, away from the folders that the links lead to."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--sdist", "--out-dir", folder, clone / "client")
    uv("build", "--wheel", "--out-dir", folder, *folder.glob("*.tar.gz"))
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def plain(clone, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("plain"))
    environment.pip("install", clone / "client")
    return environment


@pytest.fixture(scope="module")
def pinned(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("pinned"))
    environment.uv_install(f"{wheel}[kafka]", "confluent-kafka==2.6.1")
    return environment


@pytest.fixture(scope="module")
def lowest(wheel, tmp_path_factory):
    project, environment = CLIENT["project"], Environment(tmp_path_factory.mktemp("lowest"))
    lines = [*project["dependencies"], *(line for extra in project["optional-dependencies"].values() for line in extra)]
    environment.uv_install(wheel, *(line.partition(",")[0].replace(">=", "==") for line in lines))
    return environment


def test_it_takes_under_25_mb_with_its_dependencies(plain, sources):
    assert plain.our_files() == sources
    assert sum(file.stat().st_size for file in plain.packages.rglob("*") if file.is_file()) < 25_000_000


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_wheel_and_a_git_url_give_the_same_files(way, wheel, clone, sources, tmp_path):
    environment = Environment(tmp_path / "venv")
    url = f"wastewatch-client[kafka] @ git+file://localhost{clone}#subdirectory=client"
    environment.pip("install", "--no-deps", wheel if way == "wheel" else url)
    assert environment.our_files() == sources


def test_an_editable_install_runs_the_clones_own_files(clone, tmp_path):
    environment = Environment(tmp_path / "venv")
    environment.uv_install("--editable", clone / "client")
    file = environment.evaluate("import inspect, wastewatch; print(inspect.getfile(wastewatch.Watch))")
    assert Path(file).resolve() == clone / "sources/emitter/watch.py"


def test_what_is_not_installed_is_named(plain):
    Path("wastewatch.egg-info").mkdir()
    Path("wastewatch.egg-info/PKG-INFO").write_text("Name: wastewatch\nVersion: 0.1.0\n")
    command = subprocess.run([plain.python, "-m", "wastewatch", "up"], capture_output=True, text=True)
    assert (command.returncode, command.stderr.count("\n")) == (1, 1)
    assert "pip install ." in command.stderr
    program = "import wastewatch; wastewatch.Watch(kafka='127.0.0.1:9')"
    refused = subprocess.run([plain.python, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "SettingsError" in refused
    assert "pip install './client[kafka]'" in refused


def test_the_full_install_needs_no_package_of_ours_and_can_share_an_environment(clone, wheel, sources, tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, clone)
    (full,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(full) as archive:
        metadata = message_from_bytes(archive.read(next(n for n in archive.namelist() if n.endswith("/METADATA"))))
    needs = {Requirement(line).name for line in metadata.get_all("Requires-Dist")}
    assert "faust-streaming" in needs
    assert [name for name in needs if "wastewatch" in name] == []
    assert "faust-streaming" in resolve(full, f"{wheel}[kafka,vision-perceptual]")

    environment = Environment(tmp_path / "venv")
    environment.uv_install(wheel)
    environment.uv_install("--no-deps", full)
    assert environment.our_files() == sources
    assert environment.evaluate(API) == "<Watch support>"


@pytest.mark.parametrize("other", ["litellm[proxy]>=1.108", "numpy<2", "confluent-kafka==2.6.1"])
def test_it_changes_no_version_of_what_it_is_installed_beside(other, wheel):
    alone, together = resolve(other), resolve(other, f"{wheel}[kafka]")
    assert Version(alone[Requirement(other).name]) in Requirement(other).specifier
    assert "msgspec" in together
    assert alone.items() <= together.items()


def test_the_providers_readers_pass_their_tests_on_the_lowest_versions(lowest):
    lowest.uv_install("--constraint", ROOT / "constraints.txt", "pytest", "pytest-timeout", "hypothesis")
    # The folder's other tests also price or scan, which needs the full install.
    names = ("chat_apis", "chat_fields", "exchange", "images", "other_apis")
    tests = [ROOT / f"tests/sources/providers/test_{name}.py" for name in names]
    assert " passed" in run(lowest.python, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", "-q", *tests)


@pytest.mark.parametrize("install", ["pinned", "lowest"])
def test_an_old_kafka_library_creates_the_topics_and_emits(install, broker, apache_only, request):
    settings = load_settings(kafka=broker, topic_prefix=f"{install}-{uuid.uuid4().hex[:12]}")
    program = f"""
import wastewatch
watch = wastewatch.Watch(kafka={broker!r}, topic_prefix={settings.topic_prefix!r})
watch.record(model="gpt-4o", input_tokens=7)
assert watch.flush(60)
"""
    request.getfixturevalue(install).evaluate(program)
    assert [event.usage.input_tokens for event in events_on(settings)] == [7]


@pytest.mark.parametrize("cluster", ["in memory", "real"])
def test_with_nothing_set_calls_are_stored_and_the_guard_stops_a_loop(
    cluster, plain, pinned, lowest, request, tmp_path
):
    """The agents start before `up`. On a real Kafka, two more are told where it is."""
    for_up = {"WASTEWATCH_RULES__BLOCK": "loops"}
    agents = {"plain": (plain, {}), "pinned": (pinned, {}), "lowest": (lowest, {})}
    if cluster == "real":
        request.getfixturevalue("apache_only")
        kafka = {"WASTEWATCH_KAFKA": request.getfixturevalue("broker"), "WASTEWATCH_TOPIC_PREFIX": uuid.uuid4().hex}
        for_up |= kafka
        agents |= {"pinned, by Kafka": (pinned, kafka), "lowest, by Kafka": (lowest, kafka)}

    def stored():
        query = "SELECT execution_id, count() AS calls, sum(input_tokens) AS tokens FROM calls GROUP BY execution_id"
        rows = json.loads(wastewatch("sql", query, "--json").stdout)
        return {row["execution_id"]: (row["calls"], row["tokens"]) for row in rows}

    with ExitStack() as stack:
        running = [
            stack.enter_context(Service(tmp_path / f"{name}.log", AGENT, name, command=[install.python], env=variables))
            for name, (install, variables) in agents.items()
        ]
        for agent in running:
            agent.wait_for_output("waiting")
        up = stack.enter_context(Service(tmp_path / "up.log", "up", "--port", 0, env=for_up))
        up.wait_for_output("wastewatch is up")
        for agent in running:
            agent.wait_for_output("stopped by loops")
            assert agent.process.wait(60) == 0, agent.output
        wait_for(lambda: stored() == dict.fromkeys(agents, (4, 4800)))
    assert pinned.version_of("confluent-kafka") == "2.6.1"
