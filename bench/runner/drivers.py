"""Builds and runs the drivers, and shows the progress on standard error."""

import datetime
import os
import subprocess
import sys
import time
from pathlib import Path

import machine
from plan import Run
from results import Results, Sitting
from rows import STEADY_WORKLOADS

TIME_LIMIT = 120  # seconds for one driver on one workload


class DriverError(Exception):
    pass


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def folder() -> Path:
    return Path(os.environ["CHIME_BUILD"], "bench", "bin")


def exists(driver: str) -> bool:
    return (folder() / driver).exists()


def build(peer: str, *arguments: str) -> str:
    """Returns the peer's version."""
    progress(f"== Building {peer}")
    command = ["bench/build.sh", peer, *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise DriverError("it could not be built")
    return done.stdout.strip()


def build_baseline(revision: str, drivers: list[str]) -> str:
    """Returns the library's version at that git revision, and the commit."""
    command = ["git", "rev-parse", "-q", "--verify", "--short=7", f"{revision}^{{commit}}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise DriverError("git knows no such commit")
    commit = done.stdout.strip()
    return f"{build('baseline', commit, *drivers)}, at commit {commit}"


def run(driver: str, workload: str, workers: int) -> dict[str, float]:
    """Returns the driver's figures: none, if its library cannot do this workload."""
    try:
        text = subprocess.check_output(
            [folder() / driver, *workload.split()],
            text=True,
            timeout=TIME_LIMIT,
            env={**os.environ, "BENCH_WORKERS": str(workers)},
        )
        figures = {name: float(value) for name, value in map(str.split, text.splitlines())}
    except subprocess.CalledProcessError as error:
        raise DriverError(f"exit status {error.returncode}") from error
    except subprocess.TimeoutExpired as error:
        raise DriverError(f"not done in {TIME_LIMIT} s") from error
    except ValueError as error:
        raise DriverError("it printed something other than figures") from error
    if driver.startswith("chime") and figures.get("early"):
        raise DriverError("timers ran early")
    return figures


def measure(runs: list[Run], results: Results) -> None:
    """Takes one round after another, so that a noisy minute falls on all the drivers alike."""
    start = time.monotonic()
    sitting = Sitting(datetime.date.today().isoformat(), machine.library_commit())
    cpu_at_start = machine.cpu_seconds()
    repeated = [each for each in runs if each[0] not in STEADY_WORKLOADS]
    schedule = runs + repeated * (results.rounds - 1)
    for step, (workload, driver) in enumerate(schedule, 1):
        samples = results.samples.setdefault(workload, {}).setdefault(driver, {})
        try:
            figures = run(driver, workload, results.workers)
            for metric, value in figures.items():
                samples.setdefault(metric, []).append(value)
            outcome = ", ".join(f"{metric} {value:.10g}" for metric, value in figures.items())
        except DriverError as error:
            results.failures.setdefault(workload, {})[driver] = str(error)
            outcome = f"FAILED: {error}"
        position = f"[{step}/{len(schedule)}, {time.monotonic() - start:.0f} s]"
        progress(f"{position} {driver} {workload}: {outcome or 'does not apply'}")
    sitting.workloads = list(results.samples)
    sitting.disturbance = machine.disturbance_since(cpu_at_start)
    results.sittings.append(sitting)
