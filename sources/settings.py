"""How much of a call's text, and of who made it, goes into its event."""

from typing import ClassVar, Literal

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import PROMPT_CHARS


class CaptureSettings(Section):
    excerpts_of_results: ClassVar[bool] = True

    capture: Literal["excerpts", "hashes"] = Field(
        "excerpts", description="`hashes` keeps all prompt, argument, result and answer text out of events."
    )
    prompt_chars: int = Field(
        PROMPT_CHARS, ge=64, le=65536, description="How much of the last user message an event carries."
    )
    user_tag: Literal["none", "id", "email"] = Field(
        "none",
        description="What the tag `user` holds where Claude Code, Codex or LiteLLM names the user: the account's id, "
        "or the email address.",
    )


class CaptureWithoutResults(CaptureSettings):
    """For events that are judged here, by settings that keep no excerpts. Nothing else reads a result's text."""

    excerpts_of_results: ClassVar[bool] = False
