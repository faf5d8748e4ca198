"""Finding parts in the zip of an xlsx or xlsb workbook."""

import posixpath
import zipfile
from xml.etree import ElementTree


def part_named(archive: zipfile.ZipFile, name: str) -> str | None:
    """As the zip spells it: writers differ in letter case and slashes."""
    spellings = {part.replace("\\", "/").lower(): part for part in archive.namelist()}
    return spellings.get(name.lower())


def required_part(archive: zipfile.ZipFile, name: str) -> str:
    part = part_named(archive, name)
    if part is None:
        raise zipfile.BadZipFile(f"it has no part {name}")
    return part


def related_part(archive: zipfile.ZipFile, workbook: str, relation: str) -> str:
    """The part that the workbook's own part, such as `workbook.xml`, refers to by this id."""
    relations = ElementTree.fromstring(archive.read(required_part(archive, f"xl/_rels/{workbook}.rels")))
    target = {entry.get("Id"): entry.get("Target", "") for entry in relations}[relation]
    if not target.startswith(("/", "xl/")):
        target = f"xl/{target}"
    return required_part(archive, posixpath.normpath(target).lstrip("/"))
