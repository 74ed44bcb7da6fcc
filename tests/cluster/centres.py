"""Each scheduler as a user meets it: the site's options, and the commands that show its queue.

Slurm, Grid Engine, GRAM and ssh are real. Torque, LSF and HTCondor are stand-ins. A real one that
is not part of the cluster joins in if PILOT_TEST_START_NAME names a program that starts it in
$TESTCLUSTER_DIR and prints the NAME=VALUE lines that a user needs.
"""

import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

from harness import until

STANDINS = {
    "torque": "qsub qstat qselect qdel pbsdsh",
    "lsf": "bsub bjobs bkill blaunch lsid bqueues",
    "condor": "condor_submit condor_q condor_rm condor_version",
}


@dataclasses.dataclass
class Centre:
    name: str
    options: str
    listing: str  # prints a line for each job that is not over
    typed: str | None  # what the site must add for a host_type, if it can have one
    bad_queue: str | None = "nosuch"  # in the refusal of --queue nosuch

    @property
    def starter(self):
        return os.environ.get(f"PILOT_TEST_START_{self.name.upper()}")

    def install(self, cluster):
        """Returns the variables that its users need."""
        if self.starter:
            variables = os.environ | {"TESTCLUSTER_DIR": str(cluster.directory / "cluster")}
            lines = subprocess.check_output(self.starter, env=variables, text=True).splitlines()
            return dict(line.split("=", 1) for line in lines)
        if self.name == "gram":
            home = cluster.directory / "cluster/home/tester"
            return {
                "X509_USER_CERT": home / ".globus/usercert.pem",
                "X509_USER_KEY": home / ".globus/userkey.pem",
                "X509_USER_PROXY": home / ".proxy",
            }
        if self.name not in STANDINS:
            return {}
        folder = cluster.directory / self.name
        shutil.copytree(Path(__file__).with_name("standins"), folder / "standins")
        (folder / "bin").mkdir()
        for command in STANDINS[self.name].split():
            (folder / "bin" / command).symlink_to(folder / f"standins/{self.name}.py")
        return {"PATH": folder / "bin"}


class Customer:
    """A user of one centre."""

    def __init__(self, user, centre, variables):
        self.user = user
        self.centre = centre
        path = ":".join(filter(None, [str(variables.get("PATH", "")), user.env["PATH"]]))
        user.env |= variables | {"PATH": path}
        if centre.name == "gram":
            user.execute("grid-proxy-init", "-q")

    def site(self, *more):
        return [*self.centre.options.split(), *more]

    def jobs(self):
        return self.user.execute("sh", "-c", self.centre.listing).stdout.split()

    def close(self):
        self.user.close()
        until(lambda: not self.jobs())


SQUEUE = "squeue --noheader --format=%i"
CENTRES = [
    Centre("slurm", "--site slurm", SQUEUE, "", "invalid partition"),
    Centre("sge", "--site sge", "qstat | tail -n +3", "--host-type-as hostname={}"),
    Centre("gram", "--scheduler gram --contact login/jobmanager-slurm", SQUEUE, None),
    Centre("ssh", "--scheduler ssh --host node[1-4]", "true", None, "--queue"),
    Centre("torque", "--site torque", "qselect -s HQRE", "", "queue"),
    Centre("lsf", "--site lsf", "bjobs -noheader -o jobid 2>/dev/null; true", ""),
    Centre(
        "condor",
        "--site condor --cores-per-node 8",
        "condor_q -af ClusterId",
        '--host-type-as TARGET.HostType=="{}"',
        "no queues",
    ),
]
CENTRES += [
    centre
    for centre in [
        Centre("pbs", "--site abe", "qselect", "", "Unknown queue"),
        Centre("flux", "--site flux", "flux jobs --no-header --format={id}", "", "queue"),
    ]
    if centre.starter
]
