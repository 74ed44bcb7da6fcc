"""GPUs and memory, on a real Slurm that counts them. The GPUs are dummy device files."""

import pytest

from harness import PATIENCE, gate, lines_of, script, until


@pytest.fixture
def user(strict_cluster):
    person = strict_cluster.login("tester")
    yield person
    person.close()


@pytest.mark.parametrize(
    ("command", "shape", "gpus"),
    [
        ("sbatch --wait", "--ntasks-per-node=4 --gpus-per-task=1", 8),
        ("salloc", "--ntasks-per-node=4 --gpus-per-task=1", 8),
        ("sbatch --wait", "--ntasks=5 --gpus-per-task=1", 5),
        ("sbatch --wait", "--gpus=8", 8),
        ("salloc", "--gpus=5", 5),
        ("sbatch --wait", "--ntasks=8 --ntasks-per-gpu=2", 4),
        ("sbatch --wait", "--gpus=6 --mem-per-gpu=1G --cpus-per-gpu=2", 6),
        ("sbatch --wait", "--gres=gpu:3", 6),
        ("sbatch --wait", "--gpus-per-node=2", 4),
    ],
)
def test_all_gpus_of_a_job_are_in_use_at_once(user, command, shape, gpus):
    task = f"echo $PILOT_NODE $CUDA_VISIBLE_DEVICES >>seen; {gate()}"
    script(
        user.home / "job",
        f"pilot start --per-node 4 --wait && pilot run --gpus 1 --array 1-{gpus} sh -c '{task}' "
        "&& pilot stop",
    )
    job = user.spawn(*command.split(), "--nodes=2", *shape.split(), "./job")
    until(lambda: len(lines_of(user.home / "seen")) == gpus or job.poll() is not None)
    (user.home / "go").touch()
    assert job.wait(PATIENCE) == 0
    assert len({tuple(line.split()) for line in lines_of(user.home / "seen")}) == gpus


def test_a_block_with_unlike_nodes_runs_a_subjob_and_stops(user):
    request = ["--site", "slurm", "--nodes", 2, "--cores-per-node", 4, "--per-node", 4]
    user("start", *request, "--scheduler-arg=--gpus=5", "--wait")
    out = user("run", "-n", 5, "--gpus", 1, "sh", "-c", "echo $PILOT_NODE $CUDA_VISIBLE_DEVICES")
    assert len(set(out.stdout.splitlines())) == 5
    user("stop")
    assert (user.queue(), user.processes()) == ([], [])


def granted_memory(user):
    return user.slurm("squeue", "--noheader", "--format=%m")


@pytest.mark.parametrize(
    ("queue", "asked", "most"),
    [("capped", "4G", "4G"), ("capped_by_cpu", "384M", "3G"), ("roomy", "0", None)],
)
def test_a_whole_node_has_as_much_memory_as_its_partition_allows(user, queue, asked, most):
    user("doctor", "--site", "slurm", "--queue", queue)
    user("start", "--site", "slurm", "--wait", env={"SBATCH_PARTITION": queue})
    assert granted_memory(user) == [asked]
    if most:
        assert f"no node has more than {most}" in user.refusal("run", "--memory", "5G", "true")


def refuse_memory_options(user):
    refusal = "echo 'This job does not follow our rules.' >&2; exit 1"
    script(
        user.home / "bin/sbatch",
        f'case "$*" in *--mem*) {refusal} ;; esac; exec /usr/bin/sbatch "$@"',
    )


def test_a_site_that_takes_no_request_for_memory_needs_no_setting(user):
    refuse_memory_options(user)
    user("doctor", "--site", "slurm")
    user("start", "--site", "slurm", "--wait")
    assert granted_memory(user) == ["100M"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--memory-per-node=1G", "our rules"),
        ("--scheduler-arg=--mem=0", "our rules"),
        ("--queue=nosuch", "invalid partition"),
    ],
)
def test_such_a_site_still_refuses_what_the_user_has_asked_for(user, option, cause):
    refuse_memory_options(user)
    assert cause in user.refusal("start", "--site", "slurm", option)
    assert user.queue() == []
