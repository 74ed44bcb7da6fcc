import pytest
import tomllib

SITES = """<config xmlns="http://www.ci.uchicago.edu/swift/SwiftSites">
  <pool handle="gate">
    <execution provider="coaster" url="head.example.org" jobManager="gt2:gt2:pbs"/>
    <profile namespace="globus" key="coastersPerNode">12</profile>
  </pool>
  <pool handle="old">
    <execution provider="gt4" jobmanager="PBS" url="https://head:8443/wsrf/services/Factory"/>
  </pool>
  <pool handle="far">
    <execution provider="coaster" url="me@login" jobmanager="ssh-cl:slurm"/>
    <workdirectory>/scratch/my work</workdirectory>
    <profile namespace="globus" key="jobsPerNode">6</profile>
    <profile namespace="globus" key="ppn">6</profile>
    <profile namespace="globus" key="maxNodes">8</profile>
    <profile namespace="globus" key="slots">5</profile>
    <profile namespace="globus" key="maxTime">900</profile>
    <profile namespace="globus" key="maxWallTime">1:30</profile>
    <profile namespace="globus" key="project">a"b</profile>
    <profile namespace="env" key="GREETING">$(it's)</profile>
    <profile namespace="karajan" key="jobThrottle">2.5</profile>
  </pool>
  <pool handle="blue"><execution provider="cobalt"/></pool>
</config>
"""
APPS = """# comment
old\tsim\t/bin/sim\tINSTALLED\tINTEL32::LINUX\tGLOBUS::hostCount="3:fat",maxWallTime=20;ENV::A="1,2"
nowhere  cat  /bin/cat  null  null  null
"""


def imported(pilot, sites=SITES):
    (pilot.home / "sites.xml").write_text(sites)
    (pilot.home / "tc.data").write_text(APPS)
    rows = pilot.rows("sites", "import", "tc.data", "sites.xml", "--into", "new")
    files = {file.stem: tomllib.loads(file.read_text()) for file in (pilot.home / "new").iterdir()}
    return files, {row["site"]: row for row in rows}


def shouting(text):
    for name in (
        "pool",
        "handle",
        "profile",
        "key",
        "maxTime",
        "provider",
        "jobmanager",
        "coaster",
    ):
        text = text.replace(name, name.upper())
    return (
        text.replace("xmlns", "xmlns:s").replace("<POOL", "<s:POOL").replace("</POOL", "</s:POOL")
    )


@pytest.mark.parametrize("text", [SITES, shouting(SITES)], ids=["plain", "capitals and a prefix"])
def test_each_pool_becomes_a_site_with_swifts_meanings(pilot, text):
    files, _ = imported(pilot, text)
    assert files == {
        "gate": {
            "scheduler": "gram",
            "gram": {"contact": "head.example.org/jobmanager-pbs"},
            "pilot": {"per_node": 12},
        },
        "old": {
            "scheduler": "gram",
            "gram": {"contact": "head/jobmanager-pbs"},
            "request": {"nodes": 3, "host_type": "fat", "walltime": "20m"},
            "pilot": {"setup": ["export A=1,2"]},
        },
        "far": {
            "scheduler": "slurm",
            "via": "me@login",
            "request": {"nodes": 8, "cores_per_node": 6, "walltime": "15m", "account": 'a"b'},
            "pilot": {
                "per_node": 6,
                "max_blocks": 5,
                "workdir": "/scratch/my work",
                "setup": ["export 'GREETING=$(it'\\''s)'"],
            },
        },
    }


def test_whatever_is_not_carried_over_is_listed(pilot):
    _, rows = imported(pilot)
    left = {site: [entry["key"] for entry in row["not_carried_over"]] for site, row in rows.items()}
    assert left == {
        "gate": [],
        "old": ["sim=/bin/sim"],
        "far": ["maxWallTime=1:30", "jobThrottle=2.5"],
        "blue": ["the whole pool"],
        None: ["cat of site nowhere"],
    }
    assert "--time 1h30m" in rows["far"]["not_carried_over"][0]["reason"]
    assert "retired" in rows["old"]["notes"][0]


def test_the_count_and_the_type_arrive_together_and_the_workers_never(pilot):
    imported(pilot)
    assert "12" not in "".join(
        pilot.rows("start", "--site", "new/gate.toml", "--dry-run")[0]["files"].values()
    ).replace(str(pilot.home), "")
    assert "host_type_as" in pilot.refusal("start", "--site", "new/old.toml", "--dry-run")
    [plan] = pilot.rows("start", "--site", "new/old.toml", "--scheduler", "slurm", "--dry-run")
    assert {"--nodes=3", "--constraint=fat"} <= set(plan["argv"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("", ""), "far.toml exists"),
        (('"gate"', '"../gate"'), "cannot name a file"),
        (("</config>", ""), "sites.xml, line"),
    ],
)
def test_nothing_is_written_unless_all_can_be(pilot, change, cause):
    (pilot.home / "sites.xml").write_text(SITES.replace(*change))
    (pilot.home / "far.toml").write_text("mine")
    assert cause in pilot.refusal("sites", "import", "sites.xml", "--into", ".")
    assert [file.read_text() for file in pilot.home.glob("*.toml")] == ["mine"]
