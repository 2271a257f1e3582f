"""Text for messages, and the order of names."""

import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """With the characters that would steer a terminal written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])}, and {len(names) - most:,} more"


def naturally_sorted(names: Iterable[str]) -> list[str]:
    """As a person would, with run2 before run10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
