"""One POST to a route, and what its answer means."""

import asyncio
import base64
import math
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from wastewatch.sinks.notify.messages import inert
from wastewatch.sinks.notify.settings import Route

TIMEOUT_SECONDS = 10
_LONGEST_RETRY_AFTER_SECONDS = 3600
_LONGEST_HEADER_BYTES = 65_536
_REFUSES_THE_BODY = (400, 413, 422)
_SLACK_REFUSES_FOR_GOOD = (401, 403, 404, 410)
"""A revoked webhook, an archived channel and the like."""
_REASON_BYTES = 300


class Failure(NamedTuple):
    reason: str
    """Fit for a log: it holds no part of the URL but the host."""
    final: bool = False
    retry_after: float = 0


def post(route: Route, body: bytes, headers: dict[str, str]) -> Failure | None:
    """Blocks for up to TIMEOUT_SECONDS. For a thread with no event loop."""
    try:
        return asyncio.run(_post(route, body, headers))
    except TimeoutError:
        return Failure(f"no answer within {TIMEOUT_SECONDS} s")
    except aiohttp.ClientConnectorError as error:
        return Failure(str(error))
    except aiohttp.ClientHttpProxyError as error:
        return Failure(f"HTTP {error.status} from the proxy")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Their messages can quote the URL.
        return Failure(type(error).__name__)


async def _post(route: Route, body: bytes, headers: dict[str, str]) -> Failure | None:
    parts = urlsplit(route.address)
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers = headers | {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    # Some receivers sign their URL, so it goes out as it was written.
    url = URL(parts._replace(netloc=route.host).geturl(), encoded=True)
    async with aiohttp.request(
        "POST",
        url,
        data=body,
        headers=headers,
        # Following one would turn the POST into a GET, and its success would hide the loss.
        allow_redirects=False,
        proxy=_proxy(parts.scheme, route.host),
        timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS, ceil_threshold=math.inf),
        max_line_size=_LONGEST_HEADER_BYTES,
        max_field_size=_LONGEST_HEADER_BYTES,
    ) as answer:
        if 200 <= answer.status < 300:
            return None
        wait = retry_after_seconds(answer.headers.get("Retry-After", ""), time.time())
        final = answer.status in _REFUSES_THE_BODY
        final |= route.body_format == "slack" and answer.status in _SLACK_REFUSES_FOR_GOOD
        return Failure(f"HTTP {answer.status}{await _reason(route, answer)}", final, wait)


async def _reason(route: Route, answer: aiohttp.ClientResponse) -> str:
    """Slack and PagerDuty say why. Any other receiver, or a proxy's page, might quote the URL."""
    if route.body_format == "json":
        return ""
    with suppress(TimeoutError, aiohttp.ClientError):
        text = (await answer.content.read(_REASON_BYTES)).decode(errors="replace")
        secrets = [urlsplit(route.address).path, route.routing_key.get_secret_value() if route.routing_key else ""]
        if text.strip() and "<" not in text and not any(len(secret) > 1 and secret in text for secret in secrets):
            return f" ({inert(text)})"
    return ""


def _proxy(scheme: str, host: str) -> str | None:
    """From the environment. aiohttp's `trust_env` would also send logins from ~/.netrc, and ignore https:// proxies."""
    proxy = getproxies().get(scheme)
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def retry_after_seconds(header: str, now: float) -> float:
    """From seconds or an HTTP date, at most an hour; 0 if it is neither."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except ValueError:
            return 0
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0
