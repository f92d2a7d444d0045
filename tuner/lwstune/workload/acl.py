"""How Arm Compute Library names launches and GPUs."""

import re


def acl_target(model: str) -> str:
    """The GPU target that ACL derives from a device's name."""
    match = re.search(r"(?:Mali|Immortalis)-([GT])(\d+)(AE|BIG|LIT)?", model, re.IGNORECASE)
    if match is None:
        return "midgard"
    series, number, suffix = match.groups("")
    return f"t{number[0]}00" if series in "Tt" else f"g{number}{suffix.lower()}"
