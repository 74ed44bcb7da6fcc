"""A stand-in for a PBS whose cpusets confine a job to the cores that it has asked for."""

import pytest

from harness import script

SETS = 'cpuset="{0}" complete_cpuset="{0}" nodeset="0x1" complete_nodeset="0x1"'
ONE_OF_TWO_CPUS = f"""<topology version="2.0">
<object type="Machine" {SETS.format("0x3")} allowed_cpuset="0x1" allowed_nodeset="0x1">
<object type="NUMANode" os_index="0" {SETS.format("0x3")}/>
<object type="PU" os_index="0" {SETS.format("0x1")}/>
<object type="PU" os_index="1" {SETS.format("0x2")}/>
</object></topology>"""

QSUB = """for job; do :; done
hostname >nodes
export PBS_JOBID=7.server PBS_NODEFILE=$HOME/nodes HWLOC_XMLFILE=$HOME/machine.xml
setsid sh -c 'sh "$0"; touch "$HOME/over"' "$job" >/dev/null 2>&1 &
echo $PBS_JOBID"""

QSTAT = """[ -e "$HOME/over" ] && state=F || state=R
printf 'Job Id: 7.server\\n    job_state = %s\\n' $state"""


@pytest.fixture
def confined(pilot):
    (pilot.home / "machine.xml").write_text(ONE_OF_TWO_CPUS)
    commands = {"qsub": QSUB, "qstat": QSTAT, "qdel": "", "pbsdsh": 'shift; exec "$@"'}
    for name, body in commands.items():
        script(pilot.home / "bin" / name, body)
    return pilot


def test_a_whole_node_that_has_one_core_runs_no_task(confined):
    message = confined("run", "--site", "pbs", "touch", "ran", status=125).stderr
    assert "confines the job to 1 core of each; set cores_per_node" in message
    assert not (confined.home / "ran").exists()


def test_one_core_is_enough_where_one_was_asked_for(confined):
    confined("run", "--site", "pbs", "--cores-per-node", 1, "true")
