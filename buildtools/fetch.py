"""`python fetch.py SPEC PREFIX` installs a conda-forge package and records its activation variables.

It is a process of its own because py-rattler can crash the interpreter at exit.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import rattler
from rattler.shell import ActivationVariables, PathModificationBehavior, Shell, activate


async def install(spec: str, prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def activation(prefix: Path) -> dict[str, str]:
    """The variables that activating `prefix` sets. PATH holds only the folders to put first."""
    shell, script, run = (
        (Shell.cmd_exe, prefix / "activate.bat", ["cmd", "/q", "/c"])
        if sys.platform == "win32"
        else (Shell.bash, prefix / "activate.sh", ["bash"])
    )
    variables = ActivationVariables(None, None, PathModificationBehavior.Prepend)
    show = f'"{sys.executable}" -c "import json, os; print(json.dumps(dict(os.environ)))"'
    script.write_text(f"{activate(prefix, variables, shell).script}\n{show}\n", encoding="utf-8")
    output = subprocess.run([*run, script], check=True, capture_output=True, text=True).stdout
    after = json.loads(output.splitlines()[-1])
    folders = [folder for folder in after["PATH"].split(os.pathsep) if Path(folder).is_relative_to(prefix)]
    changed = {name: value for name, value in after.items() if os.environ.get(name) != value}
    return changed | {"CMDSTAN": after["CMDSTAN"], "PATH": os.pathsep.join(folders)}


if __name__ == "__main__":
    target = Path(sys.argv[2])
    asyncio.run(install(sys.argv[1], target))
    variables = json.dumps(activation(target))
    (target / "activation.json").write_text(variables, encoding="utf-8")
