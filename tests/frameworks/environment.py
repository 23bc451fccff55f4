"""Running a program in the frameworks' own environment, where it can reach only the stand-in provider."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.frameworks.model import answer
from tests.sources.emitter.provider import Provider
from tests.support.call_log import read_line
from tests.support.processes import Service
from wastewatch.sources.settings import CaptureSettings

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / os.environ.get("TEST_FRAMEWORKS", "build/frameworks") / "bin" / "python"


@pytest.fixture(scope="module")
def blocking_pipeline(tmp_path_factory):
    """The data folder of an `up` in which a rule blocks."""
    folder = tmp_path_factory.mktemp("up")
    (folder / "wastewatch.toml").write_text('[rules]\nblock = ["tool_loop"]\n')
    with Service(folder / "up.log", "up", "--port", 0, env={"WASTEWATCH_DATA_DIR": str(folder)}, cwd=folder) as up:
        up.wait_for_output("wastewatch is up")
        yield str(folder)


def run_program(folder, *words, model=answer, **settings):
    """Returns the finished process, and the bodies of the requests that the provider got."""
    assert PYTHON.exists(), f"{PYTHON} is missing; `make test-frameworks` builds it"
    with Provider(model) as provider:
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ} | settings
        env |= {
            "HOME": str(folder),
            # The stand-in refuses to be a proxy, so nothing leaves the machine.
            "HTTPS_PROXY": provider.url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": provider.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "LANGSMITH_TRACING": "false",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        done = subprocess.run([PYTHON, *words], cwd=folder, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done, provider.requests


def events_in(path):
    return [read_line(line, CaptureSettings()) for line in path.read_bytes().splitlines()]
