"""The snippets of the recipes in the docs, for tests to run as they are written."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def snippet(heading, language, url="http://127.0.0.1:8484", token="TOKEN"):
    """The first block in that language under the heading, with this server's address and token."""
    guides = "\n## \n".join(page.read_text() for page in sorted((DOCS / "guides").glob("*.md")))
    section = re.search(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", guides, re.M | re.S)
    assert section, f"no recipe has the heading {heading!r}"
    block = re.search(rf"^```{language}\n(.*?)^```", section[1], re.M | re.S)
    assert block, f"the recipe {heading!r} has no {language} block"
    return block[1].replace("http://127.0.0.1:8484", url).replace("Bearer TOKEN", f"Bearer {token}")


def exported(script):
    """The variables that lines of `export` set."""
    return dict(word.split("=", 1) for word in shlex.split(script) if word != "export")
