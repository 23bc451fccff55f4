"""`wastewatch token`"""

import json
from typing import Annotated

import typer
from pydantic import ValidationError

from wastewatch.cli.options import OPERATE, AsJson
from wastewatch.cli.terminal import err, print_json
from wastewatch.runtime.settings import explain
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings.web import Access, Token
from wastewatch.web.tokens import hashed, new_secret

_ACCESS = (
    "write: send calls. read: open the dashboard. read-write (the default for a project): both, and change problems, "
    "budgets and imports. metrics: read /metrics."
)


def token(
    project: Annotated[str | None, typer.Argument(help="The project that it opens; none for metrics.")] = None,
    access: Annotated[Access | None, typer.Option(help=_ACCESS)] = None,
    all_projects: Annotated[bool, typer.Option("--all-projects", help="Read every project, and change none.")] = False,
    name: Annotated[str | None, typer.Option(help="Who or what holds it. Its changes are recorded under this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token for the HTTP API and the dashboard, and print its hashed settings entry.

    Only the entry goes to standard output: `wastewatch token support >> wastewatch.toml` adds it.
    """
    secret = new_secret()
    access = access or ("read" if all_projects else "read-write")
    try:
        entry = Token(project=project, all_projects=all_projects, access=access, name=name, sha256=hashed(secret))
    except ValidationError as error:
        raise SettingsError(explain(error)) from None
    if as_json:
        print_json({"token": secret, **entry.model_dump(), "variable": entry.as_variable()})
        return
    err.print(f"The token, shown only now:\n\n  {secret}\n")
    err.print(
        f"Set this variable (separate several entries with commas):\n\n  WASTEWATCH_TOKENS={entry.as_variable()}\n"
    )
    err.print("Or add its entry to the end of wastewatch.toml. Then restart the server.")
    print("\n[[tokens]]")
    for key, value in entry.model_dump(exclude_defaults=True).items():
        print(f"{key} = {json.dumps(value, ensure_ascii=False)}")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=OPERATE)(token)
