"""Memory that a program shares with its processes: no write to it may be lost in silence."""

import pytest

from harness import NEWEST_PYTHON, needs_newest, output_of

PREAMBLE = """import os, tempfile, joblib, numpy, pilotjob, pilotjob.joblib
file = numpy.memmap("file", int, "w+", offset=24, shape=(2, 3))
def put(array, index): array[index] = 7
def through_joblib(function, *args):
    with joblib.parallel_config(backend="pilot"):
        try: return joblib.Parallel(2)([joblib.delayed(function)(*args)])[0]
        except Exception as error: return error
"""

pytestmark = needs_newest


def run(pilot, code):
    return output_of(pilot, PREAMBLE + code, NEWEST_PYTHON)


@pytest.mark.parametrize(
    "write",
    [
        "through_joblib(put, file, (1, 2))",
        "through_joblib(put, file[1], 2)",
        "through_joblib(lambda array: (array[1].flush(), put(array, (1, 2))), file)",
        "through_joblib(put, file.T[::-1], (0, 1))",
        "through_joblib(put, numpy.asarray(file)[:, 2], 1)",
        "pilotjob.Executor(1).submit(lambda: (put(file, (1, 2)), file.flush())).result()",
        "pilotjob.Executor(1, None, put, (file, (1, 2))).submit(int).result()",
    ],
)
def test_a_write_to_a_memmap_reaches_its_file(pilot, write):
    assert run(pilot, f"{write}; print(file.tolist())") == ["[[0, 0, 0], [0, 0, 7]]"]


def test_an_executor_copies_a_memmap_that_is_an_argument(pilot):
    code = "pilotjob.Executor(1).submit(put, file, 0).result(); print(file.sum())"
    assert run(pilot, code) == ["0"]


@pytest.mark.parametrize("rows", [2, 100_000])
def test_a_memmap_that_shares_no_writes_is_sent_whole(pilot, rows):
    code = f"""numpy.save("saved", numpy.arange({rows} * 3).reshape(-1, 3))
read, private = (numpy.load("saved.npy", mode) for mode in "rc")
os.remove("saved.npy")
def describe(array): return type(array), array.tolist()
for view in (read, read.T, read[::-1, 1], private):
    print(through_joblib(describe, view) == describe(view))
print(through_joblib(put, private, 0), private[0, 0])"""
    assert run(pilot, code) == ["True"] * 4 + ["None 0"]


def test_a_memmap_whose_file_has_been_replaced_keeps_its_content(pilot):
    code = """file[:] = 1
numpy.zeros(9, int).tofile("other"); os.replace("other", "file")
print(through_joblib(numpy.sum, file))"""
    assert run(pilot, code) == ["6"]


def test_a_write_that_cannot_reach_the_file_fails(pilot):
    code = """nameless = numpy.memmap(tempfile.TemporaryFile(), int, "w+", shape=3)
print(through_joblib(put, nameless, 0))
pilotjob._sharing._own_machine = lambda: "another"
file[:] = 1
print(through_joblib(numpy.sum, file), through_joblib(put, file, 0))
with pilotjob.Executor(1) as pool:
    pool.submit(os.system, "while [ -e file ]; do sleep 0.01; done")
    late = pool.submit(lambda: file.sum())
    os.remove("file")
    print("does not have the file" in str(late.exception()))"""
    refusal = "assignment destination is read-only"
    assert run(pilot, code) == [refusal, f"6 {refusal}", "True"]


def test_a_call_that_changes_a_shared_tensor_fails(pilot):
    """The module is a stand-in for torch."""
    (pilot.home / "torch.py").write_text("""import types
strided = None
class Tensor:
    layout, device, _version = strided, types.SimpleNamespace(type="cpu"), 0
    def __init__(self, shared=False): self.shared = shared
    def __reduce_ex__(self, protocol): return Tensor, ()
    def is_shared(self): return self.shared
    def add_(self): self._version += 1
""")
    code = """import torch
shared = torch.Tensor(True)
with pilotjob.Executor(1) as pool:
    add = torch.Tensor.add_
    for call in [(add, shared), (lambda: add(shared),), (id, shared), (add, torch.Tensor())]:
        print("in shared memory" in str(pool.submit(*call).exception()))"""
    assert run(pilot, code) == ["True", "True", "False", "False"]
