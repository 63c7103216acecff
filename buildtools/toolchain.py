"""Finds a CmdStan and a C++ compiler, or fetches conda-forge's."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

CACHE = Path(os.environ.get("STANMI_CACHE") or user_cache_path("stanmi", appauthor=False)).resolve()
OLDEST = (2, 37)
FETCHED = "2.39"
MAKE = os.environ.get("MAKE", "make")

HOW_TO_PROVIDE = f"""
To provide a toolchain, do one of these and install again:
  - allow this machine to reach conda-forge (conda.anaconda.org);
  - install CmdStan {OLDEST[0]}.{OLDEST[1]} or later, make and a C++17 compiler, and set CMDSTAN to
    CmdStan's folder (https://mc-stan.org/docs/cmdstan-guide/installation.html);
  - build a wheel on a similar machine (`pip wheel --no-deps .`) and install that file here.
The build cache is {CACHE}. STANMI_CACHE moves it; make needs a path without spaces.
"""


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    environment: dict[str, str]

    @property
    def library_folders(self) -> list[Path]:
        """Where its run-time libraries are: in a conda prefix, or else in CmdStan's own TBB build."""
        for prefix in self.cmdstan.parents:
            if (prefix / "conda-meta").is_dir():
                return [prefix / "lib", prefix / "Library" / "bin"]
        return [self.cmdstan / "stan" / "lib" / "stan_math" / "lib" / "tbb"]


def announce(message: str) -> None:
    sys.stderr.write(f"stanmi: {message}\n")
    if not sys.stderr.isatty():
        # pip hides a build's output, and minutes of silence look like a hang.
        terminal = Path("CON" if sys.platform == "win32" else "/dev/tty")
        with contextlib.suppress(OSError):
            terminal.write_text(f"\nstanmi: {message}\n", encoding="utf-8")


def version(cmdstan: Path) -> tuple[int, ...]:
    makefile = cmdstan / "makefile"
    text = makefile.read_text(encoding="utf-8") if makefile.is_file() else ""
    found = re.search(r"^CMDSTAN_VERSION\s*:=\s*(\d+)\.(\d+)", text, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def installed() -> Toolchain | None:
    """The user's own CmdStan, if it is recent enough and has make and a compiler beside it."""
    named = [Path(os.environ["CMDSTAN"])] if os.environ.get("CMDSTAN") else []
    usual = sorted((Path.home() / ".cmdstan").glob("cmdstan-*"), key=version, reverse=True)
    compilers = [os.environ.get("CXX", "g++"), "clang++"]
    for cmdstan in named + usual:
        if version(cmdstan) >= OLDEST and shutil.which(MAKE) and any(map(shutil.which, compilers)):
            return Toolchain(cmdstan.resolve(), dict(os.environ))
        announce(f"not using {cmdstan}: it needs CmdStan {OLDEST[0]}.{OLDEST[1]}+, make and a C++ compiler.")
    return None


def fetched() -> Toolchain:
    prefix = CACHE / f"cmdstan-{FETCHED}"
    record = prefix / "activation.json"
    with FileLock(CACHE / "fetch.lock"):
        if not record.exists():
            announce(
                f"fetching CmdStan {FETCHED} and a C++ compiler from conda-forge (about 210 MB, 1 GB "
                f"unpacked) into {prefix}, to compile the Stan programs. This happens once; an "
                "installed stanmi does not need that folder."
            )
            command = [sys.executable, Path(__file__).with_name("fetch.py"), f"cmdstan={FETCHED}", prefix]
            log = subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr
            if not record.exists():
                raise SystemExit(f"stanmi could not fetch a Stan toolchain:\n{log[-1500:]}{HOW_TO_PROVIDE}")
    variables = json.loads(record.read_text(encoding="utf-8"))
    path = os.pathsep.join([variables["PATH"], os.environ.get("PATH", "")])
    return Toolchain(Path(variables["CMDSTAN"]), {**os.environ, **variables, "PATH": path})


def toolchain() -> Toolchain:
    CACHE.mkdir(parents=True, exist_ok=True)
    return installed() or fetched()
