"""Taking credentials out of text that will be stored or shown."""

import re

_IN_URL = re.compile(r"(://)(?:[^/\s']*@)?([^\s'?]*)(?:\?[^\s']*=[^\s']*)?")
_ASSIGNED = re.compile(
    r"""(?ix) \b(\w{0,40}(?:password|passwd|pwd|secret|secret_access_key|account_?key|token)\s*(?::=|=>|=)\s*)
    (?: ''(?:[^']|'''')*'' | '(?:[^']|'')+' | [^\s';,)]+ )"""
)


def without_secrets(text: str) -> str:
    """Without the user, password and query of any URL, and without any value given to a password or key."""
    return _ASSIGNED.sub(r"\1***", _IN_URL.sub(r"\1\2", text))
