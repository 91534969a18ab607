"""Describes the machine that the figures come from."""

import datetime
import os
import platform
import subprocess
from pathlib import Path


def output_of(*command: str) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(command, text=True, env=environment).strip()


def describe() -> dict[str, str]:
    fields = (line.partition(":") for line in output_of("lscpu").splitlines())
    cpu = {name.strip(): value.strip() for name, _, value in fields}
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "cpu": cpu.get("Model name", platform.machine()),
        "cores": str(len(os.sched_getaffinity(0))),
        "l3": cpu.get("L3 cache", cpu.get("L3", "unknown")).split(" (")[0],
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": "Linux " + platform.release().split("-")[0],
        "system": platform.freedesktop_os_release()["PRETTY_NAME"],
        "load": Path("/proc/loadavg").read_text(encoding="ascii").split()[0],
        "date": datetime.date.today().isoformat(),
    }


def compiler() -> str:
    return "gcc " + output_of("gcc", "-dumpfullversion")
