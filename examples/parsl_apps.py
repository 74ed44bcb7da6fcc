"""A Python app, a bash app and an MPI app. The last needs two workers."""

from pathlib import Path

import parsl

from pilotjob.parsl import PilotExecutor


@parsl.python_app
def double(number):
    return 2 * number


@parsl.bash_app
def greet(number, stdout="greeting.txt"):
    return f"echo hello {number}"


@parsl.bash_app
def ranks(parsl_resource_specification, stdout="ranks.txt"):
    return "$PARSL_MPI_PREFIX printenv PILOT_RANK | sort"


with parsl.load(parsl.Config(executors=[PilotExecutor()], usage_tracking=0)):
    greet(double(21)).result()
    ranks(parsl_resource_specification={"num_nodes": 1, "ranks_per_node": 2}).result()
print(Path("greeting.txt").read_text() + Path("ranks.txt").read_text(), end="")
