"""Runs a model in the `jags` program, as a baseline."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil


@dataclass
class JagsRun:
    """`draws` maps names such as "b[2,1]" to (chain, draw). `cpu` counts warm-up but not compilation."""

    draws: dict
    cpu: float
    compile_cpu: float


def r_dump(values):
    lines = []
    for name, value in values.items():
        if isinstance(value, str):
            lines.append(f'"{name}" <- "{value}"')
            continue
        array = np.asarray(value, dtype=float)
        text = f"c({','.join('NA' if np.isnan(x) else repr(float(x)) for x in array.ravel('F'))})"
        if array.ndim > 1:
            text = f"structure({text}, .Dim=c({','.join(map(str, array.shape))}))"
        lines.append(f'"{name}" <- {text}')
    return "\n".join(lines) + "\n"


def run_jags(model, data, inits, monitors, warmup, draws):
    """One process for each entry of `inits`, all at once. `model` is the path of a BUGS file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data.R").write_text(r_dump(data))
        processes = []
        for chain, init in enumerate(inits):
            seeded = init | {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": chain + 1}
            (folder / f"init{chain}.R").write_text(r_dump(seeded))
            script = [
                f'model in "{Path(model).resolve()}"',
                'data in "data.R"',
                "compile, nchains(1)",
                f'parameters in "init{chain}.R"',
                "initialize",
            ]
            process = subprocess.Popen(
                ["stdbuf", "-o0", "jags"],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            processes.append(process)
            _send(process, script)
        compiled = sum(map(_cpu_when_done, processes))
        for chain, process in enumerate(processes):
            script = [f"adapt {warmup // 2}", f"update {warmup // 2}"]
            script += [
                *(f"monitor {node}" for node in monitors),
                f"update {draws}",
                f"coda *, stem(c{chain})",
            ]
            _send(process, script)
        total = sum(map(_cpu_when_done, processes))
        for process in processes:
            process.communicate("exit\n")
        names = pd.read_csv(folder / "c0index.txt", sep=r"\s+", header=None)[0]
        chains = [
            np.loadtxt(folder / f"c{k}chain1.txt")[:, 1].reshape(len(names), -1) for k in range(len(inits))
        ]
    return JagsRun(dict(zip(names, np.stack(chains, axis=1), strict=True)), total - compiled, compiled)


def _send(process, script):
    # JAGS answers `pwd` only when it has finished everything before it.
    process.stdin.write("\n".join([*script, "pwd", ""]))
    process.stdin.flush()


def _cpu_when_done(process):
    folder, console = psutil.Process(process.pid).cwd(), ""
    for line in process.stdout:
        console += line
        if folder in line:
            if "error" in console.lower():
                break
            return sum(psutil.Process(process.pid).cpu_times()[:2])
    raise RuntimeError(f"JAGS failed:\n{console}")
