"""Prints an ABI as a release's programs see it: without the fields past the ends of their structs.

Usage: trim_abi.py RELEASE.abi CURRENT.abi

A suppression in abidiff would also hide other changes to a struct that has grown.
"""

import sys
from xml.etree import ElementTree

# Only these travel with their size.
SIZED = {"chime_config", "chime_task", "chime_stats", "chime_status", "chime_group"}


def sized_structs(abi: ElementTree.Element) -> list[ElementTree.Element]:
    structs = abi.iter("class-decl")
    return [each for each in structs if each.get("name") in SIZED and each.get("size-in-bits")]


def trim(struct: ElementTree.Element, old_size: int) -> None:
    for member in struct.findall("data-member"):
        if int(member.attrib["layout-offset-in-bits"]) >= old_size:
            struct.remove(member)
    struct.set("size-in-bits", str(min(old_size, int(struct.attrib["size-in-bits"]))))


def main(release_path: str, current_path: str) -> None:
    release, current = (ElementTree.parse(path).getroot() for path in (release_path, current_path))
    sizes = {each.get("name"): int(each.attrib["size-in-bits"]) for each in sized_structs(release)}
    for struct in sized_structs(current):
        if struct.get("name") in sizes:
            trim(struct, sizes[struct.get("name")])
    print(ElementTree.tostring(current, encoding="unicode"))


if __name__ == "__main__":
    main(*sys.argv[1:])
