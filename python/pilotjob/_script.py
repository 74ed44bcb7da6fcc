"""The text of a script is stored with its job, as proto/script.cpp does for the command line."""

import os
import re

from pilotjob._wire import Message

LARGEST_SCRIPT = 16 * 2**20

_INTERPRETER = re.compile(rb"(|a|ba|c|da|fi|k|mk|tc|z)sh|python[\d.]*")
_PLAIN_FLAG = re.compile(rb"-[BEelux]+|--login")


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


def attach_script(spec: Message) -> None:
    """For a job that runs one directly, or after a shell or Python."""
    argv = spec.argv
    word = 0
    if argv and _INTERPRETER.fullmatch(os.path.basename(argv[0])):
        word = 1
        while word < len(argv) and _PLAIN_FLAG.fullmatch(argv[word]):
            word += 1
    if word == len(argv) or argv[word].startswith(b"-") or b"{" in argv[word]:
        return
    if spec.directory_pattern and not os.path.isabs(argv[word]):
        return
    path = os.path.join(spec.directory, argv[word])
    is_run = word > 0 or (b"/" in argv[0] and os.access(path, os.X_OK))
    if is_run and (text := _read(path)) is not None:
        spec.script.word, spec.script.path, spec.script.text = word, path, text
