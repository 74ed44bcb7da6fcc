"""Looks at imported modules without running any of their code."""

import contextlib
import sys
from typing import Any, cast

_STANDARD_LIBRARY = contextlib.__file__.removesuffix("contextlib.py")


def names_in(module: str) -> dict[str, Any]:
    """A lazy module would be loaded by an ordinary look at its attributes."""
    with contextlib.suppress(AttributeError, KeyError):
        return cast(dict[str, Any], object.__getattribute__(sys.modules[module], "__dict__"))
    return {}


def is_own(module: str) -> bool:
    """Whether it is one of the user's files, and not installed."""
    path = str(names_in(module).get("__file__") or _STANDARD_LIBRARY)
    return "-packages/" not in path and not path.startswith(_STANDARD_LIBRARY)
