"""Text from users and from files, made safe to show and to compare."""

import re
import unicodedata

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelled out, so that none moves the cursor or reorders the line."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def folded(name: str) -> str:
    """Equal for names that differ only in case or in how their letters are composed."""
    return unicodedata.normalize("NFKC", name).casefold()
