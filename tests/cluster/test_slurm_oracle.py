"""The real Slurm says what pilot's sbatch and its kin must do: see slurm_cases.sh."""

import difflib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import PATIENCE

CASES = Path(__file__).with_name("slurm_cases.sh").read_text()
NAMES = re.findall(r"^case_(\w+)\(\)", CASES, re.M)
AT_ONCE = 6
# Slurm spreads tasks by the CPUs that are free, so these cases need an idle cluster.
ALONE = ["srun_in_an_uneven_job"]


def comparable(text, directory):
    """Takes out what must differ. Ids are numbered, so that equal ones stay equal."""
    ids = {}
    text = text.replace(str(directory), "DIR")
    text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", "DATE", text)
    text = re.sub(r"\b(00:0|)0:\d\d\b(?=[ |])", "SPAN", text)
    text = re.sub(r"node\[\d[-,]\d\]", "NODES", text)
    text = re.sub(r"node\d", "nodeN", text)
    text = re.sub(r"(?<![.|])\bbatch\b(?! job)|(?<![.|])\bpilot\b", "PARTITION", text)
    text = re.sub(r"\d{8,10}", lambda id: f"ID{ids.setdefault(int(id[0]), len(ids))}", text)
    # Pilot's ids are a digit longer, which takes a blank from their column.
    return re.sub(r" *(ID\d+\S*) *", r" \1 ", text)


def outcome_of(user, prefix, directory, name):
    directory.mkdir()
    os.chown(directory, user.home.stat().st_uid, -1)
    code = f"{CASES}\ncd {directory}; case_{name}"
    result = user.execute(*prefix, "timeout", PATIENCE - 5, "bash", "-c", code, status=None)
    assert prefix or result.returncode == 0, f"{name}, with Slurm: {result.stderr}"
    text = f"{result.stdout}status {result.returncode}\n"
    for file in sorted(path for path in directory.rglob("*") if path.is_file()):
        text += f"--- {file.relative_to(directory)}\n{file.read_text()}"
    return comparable(text, directory).splitlines(keepends=True), result.stderr


def outcomes_of(user, label, *prefix):
    """Most cases run side by side, since the real Slurm takes seconds for each."""

    def run(name):
        return name, outcome_of(user, prefix, user.home / f"{label}-{name}", name)

    outcomes = dict(map(run, ALONE))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes.update(pool.map(run, [name for name in NAMES if name not in ALONE]))
    return [outcomes[name] for name in NAMES]


def test_pilot_does_as_slurm(oracle):
    oracle.env |= {"USER": "tester", "SBATCH_ACCOUNT": "lab"}
    of_slurm = outcomes_of(oracle, "slurm")
    block = "--site slurm --nodes 4 --cores-per-node 8 --per-node 8 --walltime 20m --wait"
    oracle("start", *block.split())
    of_pilot = outcomes_of(oracle, "pilot", oracle.binary, "slurm", "--")
    differences = [
        f"{''.join(difflib.unified_diff(real, own, f'Slurm: {name}', 'pilot'))}{errors}"
        for name, (real, _), (own, errors) in zip(NAMES, of_slurm, of_pilot, strict=True)
        if own != real
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
