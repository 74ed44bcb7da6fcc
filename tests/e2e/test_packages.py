"""What `cmake --install` and the packages hold."""

import re
import shutil

import pytest

from harness import BINARY, ROOT, Pilot, with_toolchain

CONTENTS = [
    "include/pilot/session.h",
    "share/bash-completion/completions/pilot.bash",
    "share/doc/pilot/docs/commands.md",
    "share/man/man1/pilot.1",
    "share/pilot/integrations/snakemake/submit.py",
    "share/zsh/site-functions/_pilot",
    "share/zsh/vendor-completions/_pilot",
]


def assert_complete(prefix, home):
    assert [name for name in CONTENTS if not (prefix / name).stat().st_size] == []
    user = Pilot(home, binary=prefix / "bin/pilot")
    try:
        assert user("run", "--per-node", 2, "-n", 2, "echo", "hello").stdout == "hello\n" * 2
    finally:
        user.close()


def test_an_installation_works_under_a_path_with_a_space(pilot):
    pilot.env |= with_toolchain()
    pilot.execute("cmake", "--install", BINARY.parent, "--prefix", pilot.home / "my tools")
    assert_complete(pilot.home / "my tools", pilot.home)


def test_the_debian_package_names_its_libraries_and_works(pilot):
    if not shutil.which("dpkg-shlibdeps") or "toolchain" in pilot("version", "--verbose").stdout:
        pytest.skip("this is no build on Debian's libraries")
    pilot.execute("cpack", "--config", BINARY.parent / "CPackConfig.cmake", "-G", "DEB")
    [package] = pilot.home.glob("pilotjob_*.deb")
    assert "libzmq5" in pilot.execute("dpkg-deb", "--field", package, "Depends").stdout
    pilot.execute("dpkg-deb", "--extract", package, "root")
    assert_complete(pilot.home / "root/usr", pilot.home)


def test_the_program_holds_no_path_of_its_sources():
    program = BINARY.read_bytes()
    if b"libasan" in program:
        pytest.skip("GCC gives AddressSanitizer the true paths")
    assert not re.findall(re.escape(bytes(ROOT)) + rb"/(?!build/)[ -~]*", program)
