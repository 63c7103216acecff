"""Runs a model in the `jags` program, as a baseline."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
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

    def chain(seed, init):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            (folder / "data.R").write_text(r_dump(data))
            seeded = init | {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": seed}
            (folder / "init.R").write_text(r_dump(seeded))
            script = [f'model in "{Path(model).resolve()}"', 'data in "data.R"', "compile, nchains(1)"]
            script += ['parameters in "init.R"', "initialize", "pwd"]
            script += [f"adapt {warmup // 2}", f"update {warmup // 2}"]
            script += [*(f"monitor {node}" for node in monitors), f"update {draws}", "pwd", "coda *", "exit"]
            (folder / "script").write_text("\n".join(script) + "\n")
            compiled, finished = _cpu_at_each_pwd(folder)
            names = pd.read_csv(folder / "CODAindex.txt", sep=r"\s+", header=None)[0]
            values = np.loadtxt(folder / "CODAchain1.txt")[:, 1].reshape(len(names), -1)
        return names, values, finished - compiled, compiled

    with ThreadPoolExecutor(len(inits)) as pool:
        names, values, cpu, compiled = zip(*pool.map(chain, range(1, len(inits) + 1), inits), strict=True)
    return JagsRun(dict(zip(names[0], np.stack(values, axis=1), strict=True)), sum(cpu), sum(compiled))


def _cpu_at_each_pwd(folder):
    times, console = [], ""
    command = ["stdbuf", "-o0", "jags", "script"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in map(bytes.decode, process.stdout):
            console += line
            if str(folder) in line:
                times.append(sum(psutil.Process(process.pid).cpu_times()[:2]))
    if len(times) != 2 or process.returncode:
        raise RuntimeError(f"JAGS failed:\n{console}")
    return times
