"""Takes the code out of a Markdown page, for the tests and the man pages.

Usage: markdown_code.py PAGE LANGUAGE [HEADING]
"""

from __future__ import annotations

import re
import sys
from pathlib import Path


def code_blocks(page: Path, language: str, heading: str = "") -> list[str]:
    """The fenced blocks in that language: all of them, or those from a heading on."""
    text = page.read_text(encoding="utf-8")
    if heading:
        text = text[text.index(f"# {heading}\n") :]
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


if __name__ == "__main__":
    print("\n".join(code_blocks(Path(sys.argv[1]), *sys.argv[2:])), end="")
