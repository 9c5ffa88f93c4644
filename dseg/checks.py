"""Checks of the numbers that users pass."""

import math
from numbers import Integral, Real
from typing import Any

from dseg.errors import UsageError


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise UsageError(f"{name} is a whole number of at least {least}, not {value!r}")
    return int(value)


def number_between(name: str, value: Any, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value) or not least <= float(value) <= most:
        raise UsageError(f"{name} is a number from {least:g} to {most:g}, not {value!r}")
    return float(value)
