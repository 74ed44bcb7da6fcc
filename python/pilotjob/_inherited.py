"""What a job inherits from the process that submits it.

All is read anew for each job, and encoded only when it has changed.
"""

import functools
import itertools
import os
import resource

from pilotjob._lending import LEND_VARIABLE
from pilotjob._wire import JobSpec

_LIMITS = [
    getattr(resource, f"RLIMIT_{name}")
    for name in ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
]
_last_umask = 0o077


def own_environment() -> bytes:
    # Going through the mapping itself takes ten times as long as the dict behind it.
    variables = vars(os.environb)["_data"].copy()
    variables.pop(LEND_VARIABLE.encode(), None)  # it is one task's own
    return _pack(tuple(variables), tuple(variables.values()))


@functools.lru_cache(maxsize=1)
def _pack(names: tuple[bytes, ...], values: tuple[bytes, ...]) -> bytes:
    return b"".join(b"%s=%s\0" % variable for variable in zip(names, values, strict=True))


def own_limits() -> bytes:
    """Returns a serialized JobSpec that has the umask and the resource limits."""
    return _encode_limits(_own_umask(), tuple(map(resource.getrlimit, _LIMITS)))


@functools.lru_cache(maxsize=1)
def _encode_limits(umask: int, limits: tuple[tuple[int, int], ...]) -> bytes:
    spec = JobSpec(umask=umask)
    for kind, (soft, _) in zip(_LIMITS, limits, strict=True):
        spec.limits.add(resource=kind, soft=soft % 2**64)
    return bytes(spec.SerializeToString())


def _own_umask() -> int:
    """It can only be read by setting it. So it is set to what it was last time, which is seldom a
    change, and then put back. The iterators make both calls from C, so that no other thread can
    set it in between."""
    global _last_umask
    found, to_restore = itertools.tee(map(os.umask, [_last_umask]))
    next(map(os.umask, to_restore))
    _last_umask = umask = next(found)
    return umask
