"""Describes the machine that the figures come from."""

import os
import platform
import subprocess
import time
from pathlib import Path

LIBRARY = ("include", "runtime")


def output_of(*command: str) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(command, text=True, env=environment).strip()


def describe() -> dict[str, str]:
    fields = (line.partition(":") for line in output_of("lscpu").splitlines())
    cpu = {name.strip(): value.strip() for name, _, value in fields}
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "cpu": cpu.get("Model name", platform.machine()),
        "model": f"{cpu.get('CPU family', '')}/{cpu.get('Model', '')}",
        "cores": str(len(os.sched_getaffinity(0))),
        "l3": cpu.get("L3 cache", cpu.get("L3", "unknown")).split(" (")[0],
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": "Linux " + platform.release().split("-")[0],
        "system": platform.freedesktop_os_release()["PRETTY_NAME"],
        "compiler": "gcc " + output_of("gcc", "-dumpfullversion"),
    }


def library_commit() -> str:
    if not Path(".git").exists():
        return "unknown"
    changed = output_of("git", "status", "--porcelain", "--", *LIBRARY)
    commit = output_of("git", "log", "-1", "--format=%h", "--", *LIBRARY)
    return f"{commit} with changes" if changed else commit


def cpu_seconds() -> tuple[float, float]:
    """From some fixed time: all that our CPUs had, and what was neither idle nor our children's."""
    cpus = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = map(str.split, Path("/proc/stat").read_text(encoding="ascii").splitlines())
    idle = sum(int(line[4]) + int(line[5]) for line in lines if line[0] in cpus)
    total, used = time.monotonic() * len(cpus), os.times()
    ours = used.children_user + used.children_system
    return total, total - idle / os.sysconf("SC_CLK_TCK") - ours


def disturbance_since(start: tuple[float, float]) -> int:
    """The percentage of the CPUs' time that other work has taken since that cpu_seconds()."""
    total, others = (now - then for now, then in zip(cpu_seconds(), start))
    return max(0, round(100 * others / total))
