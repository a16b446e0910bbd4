"""Installing refuses early what can't work, and a failure leaves nothing that spoils the next try."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.installation import ROOT

# Stands in for an interpreter whose pip ends with the given status.
PYTHON = """#!/bin/sh
test "$2" = venv || exit 0
mkdir -p .venv/bin && printf '#!/bin/sh\\nexit {status}\\n' > .venv/bin/pip && chmod +x .venv/bin/pip
"""


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")

    def with_python(script):
        (tmp_path / "python").write_text(script)
        (tmp_path / "python").chmod(0o755)
        command = ["make", "PYTHON=./python", ".venv/product.stamp"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return with_python


def test_after_a_failed_make_another_python_takes_effect(make):
    assert make(PYTHON.format(status=1)).returncode != 0
    assert make(PYTHON.format(status=0)).returncode == 0


@pytest.mark.parametrize(
    ("pretence", "cause"),
    [
        ("sys.version_info = (3, 10, 0)", "3.11 to 3.14"),
        ("sys.version_info = (3, 15, 0)", "3.11 to 3.14"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_a_python_without_pytorch_is_refused_before_anything_is_made(make, tmp_path, pretence, cause):
    done = make(f"#!{sys.executable}\nimport platform, sys\n{pretence}\nexec(open(sys.argv[1]).read())")
    assert (done.returncode, cause in done.stderr, (tmp_path / ".venv").exists()) == (2, True, False)


@pytest.mark.parametrize(("name", "broken"), [("redis", "5.0.0"), ("pygal", "3.0.0")])
def test_versions_that_are_known_to_fail_are_ruled_out(name, broken):
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert broken not in next(one for one in needs if one.name == name).specifier


def test_scripts_keep_unix_line_ends_in_a_windows_checkout(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    (script := tmp_path / "script").write_bytes(b"#!/bin/sh\n")
    git = ["git", "-C", tmp_path, "-c", "core.autocrlf=true"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "add", "script"], check=True)
    script.unlink()
    subprocess.run([*git, "checkout", "script"], check=True)
    assert script.read_bytes() == b"#!/bin/sh\n"
