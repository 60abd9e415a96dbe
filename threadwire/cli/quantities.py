"""Amounts and lengths of time, as people type them."""

import argparse
import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_NUMBER = r"(\d{1,16}(?:\.\d+)?) ?"


def duration(text: str) -> float:
    """In seconds. The unit is required, since 30 could be days to one reader and seconds to another."""
    match = re.fullmatch(_NUMBER + "([smhdw])", text.strip())
    if not match or not 0 < (seconds := float(match[1]) * _SECONDS[match[2]]) <= 1e10:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time such as 30s, 15m, 12h or 90d")
    return seconds


def show_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.10g}{unit}"


def amount(text: str) -> int:
    if not (match := re.fullmatch(_NUMBER + "([kmgt]i?|)b?", text.strip().lower().replace("_", ""))):
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount such as 500, 20k, 5M or 2GiB")
    return round(float(match[1]) * _FACTORS[match[2]])
