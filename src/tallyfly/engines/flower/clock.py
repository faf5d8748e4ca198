"""Whether a node's clock is why it cannot connect. Flower refuses such a node as it does a wrong signature."""

import ssl
import time
from email.utils import parsedate_to_datetime

import httpx
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE

from tallyfly.engines.flower.node_config import Uplink

_MOST_AHEAD = SYSTEM_TIME_TOLERANCE
_MOST_BEHIND = TIMESTAMP_TOLERANCE + SYSTEM_TIME_TOLERANCE
_DATE_LAG_SECONDS = 2  # a reply's date is in whole seconds, and the server renews it once a second
_TIMEOUT_SECONDS = 5


def clock_fault(uplink: Uplink) -> str | None:
    """What is wrong with this machine's clock, by the date on a reply from the coordinator. None if it cannot tell."""
    try:
        trust = ssl.create_default_context(cafile=uplink.root_certificate)
        reply = httpx.head(f"https://{uplink.coordinator}/", verify=trust, timeout=_TIMEOUT_SECONDS)
        their_time = parsedate_to_datetime(reply.headers.get("date", "")).timestamp()
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError):
        return None
    ahead = time.time() - their_time  # too large, by up to the lag
    if ahead > _MOST_AHEAD:
        return _describe(ahead, "ahead of", _MOST_AHEAD)
    if -ahead > _MOST_BEHIND - _DATE_LAG_SECONDS:
        return _describe(-ahead, "behind", _MOST_BEHIND)
    return None


def _describe(seconds: float, direction: str, limit: int) -> str:
    return (
        f"This machine's clock is about {seconds:,.0f} s {direction} the coordinator's, and Flower refuses a node "
        f"that is over {limit} s {direction} it. Correct whichever clock is wrong, as with NTP."
    )
