"""Which GPUs a task is shown, where a scheduler has named them in more than one way."""

from harness import script

VARIABLES = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
]


def test_intels_variable_is_narrowed_too(pilot):
    pilot("start", "--per-node", 2, env=dict.fromkeys(VARIABLES, "2,3"))
    code = "echo $ZE_AFFINITY_MASK $CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES$GPU_DEVICE_ORDINAL"
    out = pilot("run", "-n", 2, "--gpus", 1, "sh", "-c", code).stdout
    assert sorted(out.splitlines()) == ["2 2", "3 3"]


# Like the real one, it gives a command the caller's environment and not the broker's.
FLUX = """case "$*" in
"getattr hostlist") hostname ;;
"getattr broker.pid") echo "$BROKER" ;;
exec*) shift 3; exec "$@" ;;
esac"""


def test_a_node_of_flux_has_the_gpus_of_its_own_broker(pilot):
    script(pilot.home / "bin/flux", FLUX)
    own = {"ROCR_VISIBLE_DEVICES": "6,7", "NOTE": "a\nCUDA_VISIBLE_DEVICES=9"}
    broker = pilot.spawn("sh", "-c", "echo; exec sleep 600", env=own)
    broker.stdout.readline()
    inside = {"FLUX_URI": "local:///a/b", "BROKER": broker.pid, "CUDA_VISIBLE_DEVICES": "0"}
    code = "echo $ROCR_VISIBLE_DEVICES ${CUDA_VISIBLE_DEVICES-unset}"
    assert pilot("run", "--gpus", 2, "sh", "-c", code, env=inside).stdout == "6,7 unset\n"
    broker.kill()
