"""Keeps the published results, and draws from them every figure in the docs."""

import re
from pathlib import Path

import chart
import tables
from plan import UsageError
from results import Results
from rows import peer_tables

RESULTS = Path("docs/performance.json")
CHART = Path("docs/performance.svg")
PAGE = Path("docs/performance.md")
README = Path("README.md")


def filled(path: Path, blocks: dict[str, str]) -> str:
    """The file's text, with each block between its two markers."""
    page = path.read_text(encoding="utf-8")
    for name, block in blocks.items():
        found = re.search(f"<!-- bench: {name} -->\n(.*?)<!-- bench: end -->", page, re.DOTALL)
        if not found or "<!-- bench:" in found[1]:
            raise UsageError(f"{path} lacks '<!-- bench: {name} -->' or its '<!-- bench: end -->'")
        page = f"{page[: found.start(1)]}\n{block}\n\n{page[found.end(1) :]}"
    return page


def drawn(results: Results) -> dict[Path, str]:
    blocks = {each.key: tables.comparison(results, each) for each in peer_tables(results.threads)}
    blocks |= {
        "conditions": tables.conditions(results),
        "backends": tables.backends(results),
        "patterns": tables.patterns(results),
        "peers": tables.peers_used(results),
        "every peer": tables.every_peer(results),
    }
    setup = tables.paragraph(
        tables.setup(results), tables.warning(results), tables.peers_named(results)
    )
    return {
        CHART: chart.draw(results),
        PAGE: filled(PAGE, blocks),
        README: filled(README, {"headlines": f"{tables.headlines(results)}\n\n{setup}"}),
    }


def redraw() -> None:
    for path, text in drawn(Results.load(RESULTS)).items():
        path.write_text(text, encoding="utf-8")


def check() -> None:
    files = drawn(Results.load(RESULTS)).items()
    stale = [str(path) for path, text in files if path.read_text(encoding="utf-8") != text]
    if stale:
        raise UsageError(f"not what {RESULTS} gives: {', '.join(stale)}; run ./dev bench --redraw")


def conditions_of(results: Results) -> dict[str, object]:
    versions = results.versions | dict.fromkeys(results.skipped, "none")
    return {
        **{f"the machine's {name}": value for name, value in results.machine.items()},
        **{f"the version of {name}": value for name, value in versions.items()},
        "--rounds": results.rounds,
        "--workers": results.workers,
        "--threads": results.threads,
        "--baseline": results.baseline_version,
    }


def require_mergeable(old: Results, new: Results) -> None:
    """The docs state the conditions once, so they must hold for every row."""
    then, now = conditions_of(old), conditions_of(new)
    for name, value in now.items():
        if value != then.get(name):
            raise UsageError(
                f"cannot merge rows into {RESULTS}: {name} was '{then.get(name)}', and is now "
                f"'{value}'; leave out --workloads to replace them all"
            )


def merged(old: Results, new: Results) -> Results:
    """Replaces whole workloads: chime, the baseline and every peer."""
    old.samples |= new.samples
    old.failures = {each: why for each, why in old.failures.items() if each not in new.samples}
    old.failures |= new.failures
    for sitting in old.sittings:
        sitting.workloads = [each for each in sitting.workloads if each not in new.samples]
    old.sittings = [sitting for sitting in old.sittings if sitting.workloads] + new.sittings
    return old
