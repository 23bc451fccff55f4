"""Where the server listens, and who may use it."""

import ipaddress
import re
from typing import Any, Literal, Self
from urllib.parse import quote, unquote

from pydantic import Field, field_validator, model_validator

from wastewatch.runtime.settings import Section
from wastewatch.schemas.errors import SettingsError

Access = Literal["write", "read", "read-write", "metrics"]


def is_loopback(host: str) -> bool:
    """By its spelling alone: what another name resolves to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Token(Section):
    project: str | None = Field(
        None, pattern=r"^[^/\x00-\x1f]{1,100}$", description="The project that it opens. A metrics token has none."
    )
    access: Access = Field(
        description="`write` sends calls, `read` opens the dashboard, `read-write` does both and uploads exports, "
        "`metrics` reads /metrics."
    )
    sha256: str = Field(description="The token's SHA-256 in hex, as `wastewatch token` prints it.")

    @field_validator("sha256")
    @classmethod
    def _is_a_hash(cls, text: str) -> str:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
            raise ValueError("should be the 64 hex digits that `wastewatch token` prints, not the token itself")
        return text.lower()

    @model_validator(mode="after")
    def _has_a_project_unless_for_metrics(self) -> Self:
        if (self.project is None) != (self.access == "metrics"):
            raise ValueError("a metrics token has no project, and every other token needs one")
        return self

    def allows(self, need: str) -> bool:
        return self.access == "read-write" if need == "change" else need in self.access.split("-")

    def as_variable(self) -> str:
        """Its entry in WASTEWATCH_TOKENS."""
        return f"{quote(self.project or '', safe='')}:{self.access}:{self.sha256}"


class WebSettings(Section):
    host: str = Field(
        "127.0.0.1", min_length=1, description="The address to listen on. Any but loopback needs `tokens`."
    )
    port: int = Field(8484, ge=0, le=65535, description="The port to listen on; 0 picks a free one.")
    tokens: list[Token] = Field(
        [],
        description="Hashed tokens, from `wastewatch token`. As a variable: `PROJECT:ACCESS:SHA256`, "
        "separated by commas.",
    )
    health_stall_seconds: float = Field(
        60, gt=0, le=86_400, description="How long a partition may have lag and no new commit before health fails."
    )

    @field_validator("tokens", mode="before")
    @classmethod
    def _from_variable(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        entries = [entry.strip().split(":") for entry in value.split(",") if entry.strip()]
        if not entries or any(len(entry) != 3 for entry in entries):
            raise ValueError("should be PROJECT:ACCESS:SHA256 entries, as `wastewatch token` prints them")
        return [{"project": unquote(name) or None, "access": access, "sha256": sha} for name, access, sha in entries]

    @field_validator("tokens")
    @classmethod
    def _one_meaning_each(cls, tokens: list[Token]) -> list[Token]:
        if len({token.sha256 for token in tokens}) < len(set(tokens)):
            raise ValueError("one token is listed with two projects or kinds of access; make a token for each")
        return tokens

    def check_host(self) -> None:
        """Raises SettingsError if the server would be open to the network with no tokens."""
        if not self.tokens and not is_loopback(self.host):
            raise SettingsError(
                f"refusing to listen on {self.host} with no tokens: make one with `wastewatch token PROJECT`, "
                "or listen on 127.0.0.1"
            )
