"""What tasks have from their submitter, the setup lines and their node, under the real Slurm."""

from harness import script

START = ["start", "--site", "slurm", "--nodes", 2, "--per-node", 1, "--walltime", "5m", "--wait"]


def test_what_each_nodes_prolog_sets_arrives(user_with_prolog):
    user, prolog = user_with_prolog
    script(
        prolog,
        "echo export LOCAL_SCRATCH=/scratch/$SLURMD_NODENAME\n"
        "echo export LICENCE=of-the-job\necho export SLINGSHOT_VNIS=7",
    )
    stale = {"LICENCE": "of-the-login", "SLINGSHOT_VNIS": "1", "CHANGED": "since"}
    user(*START, env=stale | {"CHANGED": "at-first", "UNSET": "1"})
    code = 'echo "$LOCAL_SCRATCH $LICENCE $SLINGSHOT_VNIS $CHANGED ${UNSET-gone}"'
    out = user("run", "--ranks-per-node", 1, "sh", "-c", code, env=stale).stdout
    assert sorted(out.splitlines()) == [f"/scratch/node{n} of-the-job 7 since gone" for n in (1, 2)]


def test_setup_has_exported_functions_and_reaches_every_node(user):
    shell = {"BASH_FUNC_module%%": '() {  export LOADED="$2"; unset OLD\n}', "OLD": "1"}
    user(*START, "--setup", "module load gcc; umask 027", env=shell)
    code = 'echo "$LOADED ${OLD-gone} $(umask)"'
    out = user("run", "--ranks-per-node", 1, "sh", "-c", code, env=shell).stdout
    assert out == "gcc gone 0027\n" * 2


def test_a_bare_start_does_not_move_kept_work_to_the_login_host(user):
    user(*START)
    job = user.submit("--time", "1h", "hostname")
    user("stop", "--keep")
    hint = " --site slurm --nodes 2 --walltime 5m --per-node 1`"
    assert hint in user.refusal("start")
    assert hint in user.refusal("wait", job)
    assert hint in user("why", job).stdout
    user("start", "--scheduler", "local")
    user("wait", job)
