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


def one_pool(pilot, body, apps=""):
    """The site's keys without their sections, and all that was said about it."""
    (pilot.home / "sites.xml").write_text(f'<config><pool handle="a">{body}</pool></config>')
    (pilot.home / "tc.data").write_text(apps)
    said = pilot("sites", "import", "sites.xml", "tc.data", "--into", ".", status=None).stdout
    file = pilot.home / "a.toml"
    keys = {}
    for key, value in tomllib.loads(file.read_text() if file.exists() else "").items():
        keys |= value if isinstance(value, dict) else {key: value}
    return keys, said


def execution(provider, manager="", url=""):
    return f'<execution provider="{provider}" jobManager="{manager}" url="{url}"/>'


def profile(key, value, space="globus"):
    return f'<profile namespace="{space}" key="{key}">{value}</profile>'


SLURM = execution("coaster", "local:slurm")


@pytest.mark.parametrize(
    ("body", "site", "words"),
    [
        (
            execution("coaster-persistent", "local:local", "http://far:50000"),
            {"scheduler": "local", "via": "far"},
            "the service at http://far:50000",
        ),
        (
            execution("coaster-persistent", "local:pbs", "http://localhost:50000"),
            {"scheduler": "pbs"},
            "the service at http://localhost:50000",
        ),
        (SLURM + profile("workerManager", "passive"), {}, "pilot access"),
        ('<jobmanager url="local://localhost" major="2"/>', {"scheduler": "local"}, 'major="2"'),
        ('<jobmanager url="pbs://localhost" major="1"/>', {"scheduler": "pbs"}, 'major="1"'),
        (execution("local", "local:pbs"), {"scheduler": "local"}, "jobManager=local:pbs"),
        (execution("ssh", "pbs", "far"), {"scheduler": "local", "via": "far"}, "jobManager=pbs"),
        (execution("coaster", "local:slurm", "far"), {"scheduler": "slurm"}, "url=far"),
        (execution("coaster", "ssh-cl:slurm", "none"), {}, "it has no url"),
        (execution("coaster", "cloud:local"), {}, "cloud:local"),
        (
            execution("gt2", "pbs", "gate/batch"),
            {"scheduler": "gram", "contact": "gate/batch"},
            "jobManager=pbs",
        ),
    ],
)
def test_work_goes_where_swift_sent_it(pilot, body, site, words):
    keys, said = one_pool(pilot, body)
    assert keys == site
    assert words in said


@pytest.mark.parametrize(
    ("body", "walltime", "words"),
    [
        (SLURM + profile("maxWalltime", "24:00:00"), "1d5m", "--time 1d"),
        (SLURM + profile("maxWalltime", "10"), None, "--time 10m"),
        (SLURM + profile("maxWalltime", "2:00") + profile("maxTime", 3600), "1h", "does not fit"),
        (execution("local") + profile("maxWalltime", "1"), None, "--time 1m"),
    ],
)
def test_a_block_outlasts_its_longest_task(pilot, body, walltime, words):
    keys, said = one_pool(pilot, body)
    assert keys.get("walltime") == walltime
    assert words in said


@pytest.mark.parametrize("value", ["_QUEUE_", "{env.QUEUE}", "q-{site.name}", "&queue;"])
def test_what_was_to_be_filled_in_is_not_taken_for_a_value(pilot, value):
    keys, said = one_pool(pilot, SLURM + profile("queue", value))
    assert "queue" not in keys
    assert "set queue by hand" in said


def test_a_programs_variable_outranks_the_pools(pilot):
    body = SLURM + profile("A", "pool", "env") + '<env name="B">2</env>'
    keys, said = one_pool(pilot, body, "a sim /bin/sim ENV::A=program")
    assert keys["setup"] == ["export A=program", "export B=2"]
    assert "A=pool: A is program already" in said


def test_a_workdirectory_in_the_home_stays_there(pilot):
    body = execution("ssh", url="far") + "<workdirectory>$HOME/work</workdirectory>"
    assert one_pool(pilot, body)[0]["workdir"] == "~/work"


def test_every_other_element_and_attribute_is_listed(pilot):
    (pilot.home / "sites.xml").write_text(
        '<config version="m1"><set name="m2"/><pool handle="a" sysinfo="m3">m4'
        '<execution provider="local" PROVIDER="m5"><option>m6</option></execution>'
        '<apps><app name="m7"/></apps><execution provider="m8"/></pool></config>'
        '<config><pool handle="m9"><execution provider="local"/></pool></config>'
    )
    said = pilot("sites", "import", "sites.xml", "--into", ".").stdout
    assert [mark for mark in range(1, 10) if f"m{mark}" not in said] == []


@pytest.mark.parametrize(
    ("name", "text", "format_"),
    [
        ("swift.conf", "# nothing yet", "swift.conf"),
        ("cluster.conf", "# mine\nsites: [a]\n", "swift.conf"),
        ("cluster", "site.a {\n  execution { type: local }\n}\n", "swift.conf"),
        ("new.xml", '<sites><site name="a"/></sites>', "Swift 0.95"),
    ],
)
def test_swifts_later_formats_are_named(pilot, name, text, format_):
    (pilot.home / name).write_text(text)
    message = pilot.refusal("sites", "import", name, "--into", ".")
    assert format_ in message.replace(name, "", 1)
