"""Prints the CycloneDX bill of materials of a bundle: sbom.py BUNDLE. It needs cyclonedx-python-lib and packaging."""

import hashlib
import json
import sys
import uuid
import zipfile
from datetime import UTC, datetime
from importlib.metadata import PathDistribution
from pathlib import Path

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fetch import UNUSED, environment, linux

OURS = ("sordino", "sordino-verify")


def _file(bundle: Path, path: Path) -> Component:
    name = path.relative_to(bundle).as_posix()
    with path.open("rb") as file:
        digest = HashType(alg=HashAlgorithm.SHA_256, content=hashlib.file_digest(file, "sha256").hexdigest())
    return Component(name=name, type=ComponentType.FILE, bom_ref=name, hashes=[digest])


def _wheel(bundle: Path, path: Path) -> tuple[Component, list[Requirement]]:
    (folder,) = (entry for entry in zipfile.Path(path).iterdir() if entry.name.endswith(".dist-info"))
    metadata = PathDistribution(folder).metadata
    component = _file(bundle, path)
    component.properties.add(Property(name="sordino:file", value=component.name))
    component.name = canonicalize_name(metadata["Name"])
    component.version = metadata["Version"]
    component.type = ComponentType.APPLICATION if component.name in OURS else ComponentType.LIBRARY
    # Ours are not on PyPI, where their names could be a stranger's.
    component.purl = PackageURL(
        "generic" if component.name in OURS else "pypi", None, component.name, component.version
    )
    stated = [*metadata.get_all("License-Expression", []), *metadata.get_all("License", [])]
    classified = [
        item.split(" :: ")[-1] for item in metadata.get_all("Classifier", []) if item.startswith("License ::")
    ]
    # `License` may hold a licence's whole text.
    for name in [text for text in stated if text and "\n" not in text][:1] or classified:
        component.licenses.add(LicenseFactory().make_from_string(name))
    return component, [Requirement(line) for line in metadata.get_all("Requires-Dist", [])]


def bill(bundle: Path) -> Bom:
    facts = json.loads((bundle / "bundle.json").read_text())
    markers = environment(linux(facts["arch"], 17), facts["python"])
    wheels = {}
    for path in bundle.glob("wheels/*.whl"):
        component, needs = _wheel(bundle, path)
        wheels[component.name] = component, needs
    added = [_file(bundle, path) for path in bundle.glob("added/**/*") if path.is_file()]
    bom = Bom(components=[*(component for component, _ in wheels.values()), *added])
    bom.metadata.component = whole = Component(name="sordino-wheelhouse", version=facts["version"], bom_ref="bundle")
    bom.metadata.timestamp = datetime.fromtimestamp(facts["built"], UTC)
    bom.serial_number = uuid.uuid4()
    bom.register_dependency(whole, [*(wheels[name][0] for name in (*OURS, "pip")), *added])
    todo = [("sordino", extra) for extra in facts["extras"]] + [(name, "") for name in wheels]
    seen = set()
    while todo:
        package, extra = todo.pop()
        seen.add((package, extra))
        component, needs = wheels[package]
        for need in needs:
            if not need.marker or need.marker.evaluate(markers | {"extra": extra}):
                name = canonicalize_name(need.name)
                if component.name == "rich" and name in UNUSED and name not in wheels:
                    continue
                if name not in wheels or not need.specifier.contains(wheels[name][0].version or "", prereleases=True):
                    sys.exit(f"{component.name} needs {need}, which the lock files lack. Run scripts/lock.")
                bom.register_dependency(component, [wheels[name][0]])
                todo += {(name, extra) for extra in need.extras} - seen
    return bom


if __name__ == "__main__":
    print(JsonV1Dot6(bill(Path(sys.argv[1]))).output_as_string(indent=2))
