"""`sordino import`."""

from dataclasses import asdict
from pathlib import Path

from sordino.config.yamlfile import read_yaml
from sordino.ops.importer.convert import DIFFERENCES, convert

from .output import answer
from .state import save


def import_file(file: Path, output: Path, as_json: bool) -> None:
    converted = convert(read_yaml(file))
    save(output, converted.text.encode(), lambda _: False)
    lines = [f"wrote {output}, a {converted.kind}. {DIFFERENCES[converted.kind]}"]
    lines += [f"What {file} has that is changed or left out:"] * bool(converted.losses)
    lines += [f"  line {loss.line}, {loss.key}: {loss.why}" for loss in converted.losses]
    facts = {"kind": converted.kind, "file": str(output), "not_carried": list(map(asdict, converted.losses))}
    answer(as_json, facts, lines)
