"""The text of a script is stored with its job, as proto/script.cpp does for the command line."""

import os
import re
import time
from collections.abc import Sequence

from pilotjob._wire import Message

LARGEST_SCRIPT = 16 * 2**20

GENERATED_WITHIN_SECONDS = 2

_WRAPPER = re.compile(rb"(.*/)?(env|nice|nohup|time|timeout)")
_SETTING = re.compile(rb"-[nv]$|[^-/]*=|\d")
_SHELL = re.compile(rb"(.*/)?(|a|ba|c|da|fi|k|mk|tc|z)sh[\d.]*")
_INTERPRETER = re.compile(rb"(.*/)?(python|perl|ruby|Rscript|julia|node)[\d.]*")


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
        while at < len(argv) and _SETTING.match(argv[at]):
            at += 1
    if at < len(argv) and _SHELL.fullmatch(argv[at]):
        gives_code, has_value = rb"-(?!-).*[cs]", rb"-(?!-).*[oO]"
    elif at < len(argv) and _INTERPRETER.fullmatch(argv[at]):
        gives_code, has_value = rb"--eval|-(?!-).*[cmeE]", rb"-[WX]"
    else:
        return at, False
    at += 1
    while at < len(argv) and argv[at].startswith(b"-"):
        if re.match(gives_code, argv[at]):
            return len(argv), True
        at += 2 if re.fullmatch(has_value, argv[at]) else 1
    return at, True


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
