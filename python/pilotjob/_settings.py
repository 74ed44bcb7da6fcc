"""The settings of this process that change what a function computes.

A script makes them at its top level, which nodes do not run. Each travels as the name of an object
and a method to call on it. A library's default does not travel, so that no interpreter imports a
library in vain.
"""

import contextlib
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from operator import methodcaller
from typing import Any

from pilotjob._pickling import travels_by_value

Setting = tuple[str, methodcaller]

_NUMPY_DEFAULTS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def _of_sys(module: Any) -> Iterator[Setting]:
    yield "sys", methodcaller("__setattr__", "argv", list(map(str, module.argv)))
    yield "sys", methodcaller("setrecursionlimit", max(module.getrecursionlimit(), 1000))
    if hasattr(module, "get_int_max_str_digits"):
        yield "sys", methodcaller("set_int_max_str_digits", module.get_int_max_str_digits())


def _of_warnings(_: Any) -> Iterator[Setting]:
    """Filters matter once they make errors, unless a library has done that for its own warnings."""
    filters = [each for each in warnings.filters if not travels_by_value(each[2])]
    if any(each[0] == "error" and each[2].__module__ == "builtins" for each in filters):
        for action, message, category, module, line in reversed(filters):
            message, module = (getattr(each, "pattern", each) or "" for each in (message, module))
            arguments = action, message, category, module, line
            yield "warnings", methodcaller("filterwarnings", *arguments)


def _of_decimal(module: Any) -> Iterator[Setting]:
    context = module.getcontext().copy()
    context.clear_flags()
    yield "decimal", methodcaller("setcontext", context)


def _of_numpy(module: Any) -> Iterator[Setting]:
    # The handler that these two modes need does not travel.
    modes = {kind: mode for kind, mode in module.geterr().items() if mode not in ("call", "log")}
    if modes != _NUMPY_DEFAULTS:
        yield "numpy", methodcaller("seterr", **modes)


def _of_torch(module: Any) -> Iterator[Setting]:
    if module.get_default_dtype() != module.float32:
        yield "torch", methodcaller("set_default_dtype", module.get_default_dtype())


def _of_jax(module: Any) -> Iterator[Setting]:
    if module.config.jax_enable_x64:
        yield "jax:config", methodcaller("update", "jax_enable_x64", True)
    if (generator := module.config.jax_default_prng_impl) != "threefry2x32":
        yield "jax:config", methodcaller("update", "jax_default_prng_impl", generator)


def _of_mpmath(module: Any) -> Iterator[Setting]:
    if module.mp.prec != sys.float_info.mant_dig:
        yield "mpmath:mp", methodcaller("__setattr__", "prec", module.mp.prec)


_READERS: dict[str, Callable[[Any], Iterator[Setting]]] = {
    "sys": _of_sys,
    "decimal": _of_decimal,
    "numpy": _of_numpy,
    "torch": _of_torch,
    "jax": _of_jax,
    "mpmath": _of_mpmath,
    "warnings": _of_warnings,
}


def own_settings(modules: Iterable[str] = _READERS) -> list[bytes]:
    """Each is pickled by itself, since a node may lack its library."""
    settings: list[Setting] = []
    for name in modules:
        with contextlib.suppress(KeyError, AttributeError):  # It is not imported, or not wholly.
            settings += _READERS[name](sys.modules[name])
    return list(map(pickle.dumps, settings))
