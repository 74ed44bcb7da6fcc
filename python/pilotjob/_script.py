"""The text of a script is stored with its job, as proto/script.cpp does for the command line."""

import os
import re
import time
from collections.abc import Sequence

from pilotjob._wire import Message

LARGEST_SCRIPT = 16 * 2**20

GENERATED_WITHIN_SECONDS = 2

_WRAPPER = re.compile(rb"(.*/)?(env|nice|nohup|time|timeout)")
_WITH_VALUE = (b"-k", b"-n", b"-s", b"-u")
_SETTING = re.compile(rb"-v|[^-/]*=.*|-?\d[-\d.smhd]*", re.DOTALL)
# For each kind of interpreter: its name, options that give the code, and those with a value.
_INTERPRETERS = [
    (rb"(|a|ba|c|da|fi|k|mk|tc|z)sh", rb"[-+](?!-).*[cs]", rb"[-+](?!-).*[oO]"),
    (rb"python", rb"-[^-WX]*[cm]", rb"-[WX]"),
    (rb"perl|ruby|Rscript|node", rb"--eval|-[^-IMir]*[eE]", rb"-[Ir]"),
    (rb"julia", rb"--eval|-[^-IMir]*[eE]", rb"-[pt]"),
]


def _read(path: bytes) -> bytes | None:
    """None unless it is a readable text file within the limit."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            text = file.read(256)
            if b"\0" not in text:
                text += file.read(LARGEST_SCRIPT)
    except OSError:
        return None
    return None if b"\0" in text or len(text) > LARGEST_SCRIPT else text


def _find(argv: Sequence[bytes]) -> tuple[int, bool]:
    """The index of what may be a script, and whether an interpreter comes before it."""
    at = 0
    while at < len(argv) and _WRAPPER.fullmatch(argv[at]):
        at += 1
        while at < len(argv) and (argv[at] in _WITH_VALUE or _SETTING.fullmatch(argv[at])):
            at += 2 if argv[at] in _WITH_VALUE else 1
    program = os.path.basename(argv[at]).rstrip(b"0123456789.") if at < len(argv) else b""
    for name, gives_code, has_value in _INTERPRETERS:
        if not re.fullmatch(name, program):
            continue
        at += 1
        while at < len(argv) and argv[at].startswith((b"-", b"+")):
            if re.match(gives_code, argv[at]):
                return len(argv), True
            at += 2 if re.fullmatch(has_value, argv[at]) else 1
        return at, True
    return at, False


def attach_script(spec: Message) -> None:
    word, has_interpreter = _find(spec.argv)
    name = spec.argv[word] if word < len(spec.argv) else b""
    if not name or b"{" in name or (spec.directory_pattern and not os.path.isabs(name)):
        return
    path = os.path.join(spec.directory, name)
    is_run = has_interpreter or (b"/" in name and os.access(path, os.X_OK))
    if is_run and (text := _read(path)) is not None:
        spec.script.word, spec.script.path, spec.script.text = word, path, text
        spec.script.is_generated = os.path.getmtime(path) > time.time() - GENERATED_WITHIN_SECONDS
