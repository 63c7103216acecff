"""The build hook, and the wheel that it makes."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from buildtools import executables, toolchain

ROOT = Path(__file__).parents[1]


def test_the_installed_programs_are_current():
    from stanmi.engine.stan import BIN

    for path in (ROOT / "stan").glob("*.stan"):
        assert (BIN / path.name).read_text() == executables.source(path), "run `make install`"


def test_a_failed_fetch_says_what_it_wanted_and_how_to_provide_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(toolchain, "CACHE", tmp_path)
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 1, "", "no route")
    )
    with pytest.raises(SystemExit, match=r"(?s)no route.*set CMDSTAN"):
        toolchain.fetched()
    assert "fetching CmdStan" in capsys.readouterr().err


@pytest.mark.parametrize(("version", "used"), [("2.36.0", False), ("2.38.0", True)])
def test_the_users_cmdstan_is_used_if_recent(tmp_path, monkeypatch, version, used):
    (tmp_path / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(toolchain.shutil, "which", str)
    assert (toolchain.installed() is not None) == used


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="inspects ELF executables")
def test_a_wheel_fits_a_model_without_the_toolchain(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("stanmi-*-py3-none-*linux*.whl")
    site = tmp_path / "site packages"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", site, wheel], check=True)
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith((".o", ".hpp"))]
    # Spoiling the toolchain's path inside the executables is as good as deleting it.
    cache = str(toolchain.CACHE).encode()
    for program in (site / "stanmi" / "bin").glob("*-*"):
        program.write_bytes(program.read_bytes().replace(cache, b"/" + b"x" * (len(cache) - 1)))
    script = (
        "import numpy as np, stanmi\n"
        "X, Q = np.random.default_rng(0).integers(2, size=(50, 4)), np.ones((4, 1))\n"
        "print(stanmi.__file__, stanmi.fit_dcm('X ~ Q', seed=1).diagnostics().ok)"
    )
    environment = {"PYTHONPATH": str(site), "PATH": os.devnull, "HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == f"{site}/stanmi/__init__.py True".split(), done.stderr
