"""Writes the man pages from the comments of chime.h, with docs/man/pages.ini and the guide's code.

Usage: man_pages.py FOLDER [DEPFILE]

FOLDER is a section, man3 or man7, and is replaced. Every install runs this, so it may need no more
than Meson does: Python 3.7 and its standard library.
"""

from __future__ import annotations

import configparser
import re
import shutil
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from markdown_code import code_blocks

TOP = Path(__file__).resolve().parent.parent
HEADER = (TOP / "include/chime.h").read_text(encoding="utf-8")
GUIDE = sorted((TOP / "docs/guide").glob("*.md"))
NOTICE = '.\\" Written from include/chime.h and docs/man. Do not edit.'

COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
PROTOTYPE = re.compile(r"^(?!typedef)(?:static inline )?(\w[\w *]*?\b(chime_\w+)\([^)]*\))", re.M)
LIST_ITEM = re.compile(r"  (-E[A-Z0-9]+|\d+)(?: +(.*))?$")


@dataclass
class Page:
    """Functions that are declared together, under one comment."""

    prototypes: dict[str, str]
    comment: str

    @property
    def name(self) -> str:
        return next(iter(self.prototypes))


def example(heading: str) -> str:
    """The first piece of code under that heading of the guide."""
    for page in GUIDE:
        if f"# {heading}\n" in page.read_text(encoding="utf-8"):
            for block in code_blocks(page, "c", heading):
                return block
    sys.exit(f"docs/man/pages.ini names '{heading}', but the guide has no C under such a heading")


def comment_text(block: str) -> str:
    """The comment at the start of a block, without its frame."""
    found = re.match(COMMENT, block)
    lines = found.group()[2:-2].splitlines() if found else []
    return "\n".join(re.sub(r"^ \*? ?", "", line) for line in lines).strip()


def read_pages() -> list[Page]:
    pages = []
    for block in HEADER.split("\n\n"):
        prototypes = {name: text for text, name in PROTOTYPE.findall(block)}
        if prototypes:
            pages.append(Page(prototypes, comment_text(block)))
    return pages


def declaration(name: str) -> str:
    """The block of the header that defines a type."""
    defines = rf"^(struct|enum) {name} {{|^typedef .*(\(\*{name}\)| {name};)"
    blocks = re.split(r"\n\n(?!\t)", HEADER)
    return next(block for block in blocks if re.search(defines, block, re.M))


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", text, flags=re.M)


def inline(text: str) -> str:
    """A line of prose, with arguments and fields in italics and other names in bold."""
    text = re.sub(r"(?<![\w)])(\.[a-z_]+)", r"@\1", text.strip())
    text = re.sub(r"@(\.?\w+)", r"\\fI\1\\fP", escape(text))
    return re.sub(r"(\\-E[A-Z0-9]+|\bCHIME_\w+|\b\w+(?=\(\)))", r"\\%\\fB\1\\fP", text)


def prose(text: str) -> list[str]:
    """Paragraphs, in which indented lines that start with a result make a list."""
    out, in_list = [], False
    for line in text.splitlines():
        item = LIST_ITEM.match(line)
        if item:
            out += [".TP", ".B " + escape(item.group(1)), inline(item.group(2) or "")]
        elif not line or (in_list and not line.startswith(" ")):
            out += [".PP", inline(line)]
        else:
            out.append(inline(line))
        in_list = line.startswith(" ")
    return [line for line in out if line]


def code(text: str) -> list[str]:
    return [".EX", escape(text.expandtabs(8).rstrip()), ".EE"]


def synopsis(page: Page) -> list[str]:
    out = [".nf", ".B #include <chime.h>", ".PP"]
    for prototype in page.prototypes.values():
        # Lines break only between parameters.
        glued = re.sub(r"(?<!,) ", "~", " ".join(prototype.split())) + ";"
        for line in textwrap.wrap(glued, 72, subsequent_indent=" " * 8):
            line = re.sub(r"(?<=[~*])(\w+)(?=[,)])", r"\\fI\1\\fB", line)
            out.append(r"\fB" + line.replace("~", " ") + r"\fR")
    return out + [".fi"]


def function_page(page: Page, extra: configparser.SectionProxy) -> list[str]:
    summary = extra["summary"]
    out = [NOTICE, f'.TH {page.name.upper()} 3 "" chime "chime Manual"', ".nh", ".ad l"]
    out += [".SH NAME", ", ".join(page.prototypes) + r" \- " + escape(summary)]
    out += [".SH LIBRARY", "chime", r"(\fBpkg\-config \-\-cflags \-\-libs chime\fP)"]
    out += [".SH SYNOPSIS", *synopsis(page)]
    description = f"{summary[0].upper()}{summary[1:]}.\n\n{page.comment}"
    out += [".SH DESCRIPTION", *prose(description.strip())]
    if "types" in extra:
        out += [".SS Types", *code("\n\n".join(map(declaration, extra["types"].split())))]
    out += [".SH RETURN VALUE", *prose(extra["returns"])]
    if "errno" in extra["returns"]:
        out += [r"\fBchime\fP(7) has the errors that all calls share."]
    if "example" in extra:
        out += [".SH EXAMPLES", *code(example(extra["example"]))]
    named = re.findall(r"(chime_\w+)\(\)", page.comment + extra["returns"])
    related = sorted({*named, *extra.get("see", "").split()} - page.prototypes.keys())
    return out + [".SH SEE ALSO", *(f".BR {name} (3)," for name in related), ".BR chime (7)"]


def overview(pages: list[Page], extras: configparser.ConfigParser) -> list[str]:
    functions = []
    for page in pages:
        names = ", ".join(rf"\fB{name}\fP(3)" for name in page.prototypes)
        functions += [".TP", names, escape(extras[page.name]["summary"])]
    rules = comment_text(HEADER[HEADER.index("/*\n") :]).split("\n\n", 1)[1]
    constants = [b for b in HEADER.split("\n\n") if re.search(r"^#define CHIME_\w+ ", b, re.M)]
    parts = {
        "@RULES@": prose(rules),
        "@CONSTANTS@": code("\n\n".join(constants)),
        "@FUNCTIONS@": functions,
        "@EXAMPLE@": code(code_blocks(TOP / "README.md", "c")[0]),
    }
    template = (TOP / "docs/man/chime.7.in").read_text(encoding="utf-8").splitlines()
    return [NOTICE] + [line for text in template for line in parts.get(text, [text])]


def section(name: str) -> dict[str, list[str]]:
    """The lines of each file of man3 or man7."""
    pages = read_pages()
    extras = configparser.ConfigParser(interpolation=None)
    extras.read(TOP / "docs/man/pages.ini", encoding="utf-8")
    unmatched = {page.name for page in pages} ^ set(extras.sections())
    if unmatched:
        sys.exit(f"chime.h and docs/man/pages.ini disagree on: {', '.join(sorted(unmatched))}")
    if name == "man7":
        return {"chime.7": overview(pages, extras)}
    files = {}
    for page in pages:
        files[f"{page.name}.3"] = function_page(page, extras[page.name])
        for alias in list(page.prototypes)[1:]:
            files[f"{alias}.3"] = [f".so man3/{page.name}.3"]
    return files


def write_depfile(path: Path, target: Path) -> None:
    """Tells Ninja what the pages are made from."""
    sources = [TOP / "include/chime.h", TOP / "README.md", *GUIDE, *(TOP / "docs/man").iterdir()]
    names = [str(name).replace(" ", "\\ ") for name in (target, *sources)]
    path.write_text(f"{names[0]}: {' '.join(names[1:])}\n", encoding="utf-8")


def main(folder: Path, depfile: Path | None = None) -> None:
    if folder.name not in ("man3", "man7"):
        sys.exit(__doc__)
    files = section(folder.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    if depfile:
        write_depfile(depfile, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
