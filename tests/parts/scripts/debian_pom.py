"""Rewrite a pom.xml to use the newest versions in Debian's Maven repository, and drop the plugins that it lacks."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

REPOSITORY = Path("/usr/share/maven-repo")
ElementTree.register_namespace("", "http://maven.apache.org/POM/4.0.0")


def newest_version(element):
    group = element.findtext("{*}groupId", "org.apache.maven.plugins")
    versions = [
        path.name for path in REPOSITORY.joinpath(*group.split("."), element.findtext("{*}artifactId")).glob("*")
    ]
    return max(versions, key=lambda name: [*map(int, re.findall(r"\d+", name))], default=None)


pom = ElementTree.parse(sys.argv[1])
for parent in [*pom.findall(".//{*}plugins"), *pom.findall(".//{*}dependencies")]:
    for element in list(parent):
        version = newest_version(element)
        if version is None and element.tag.endswith("}plugin"):
            parent.remove(element)
        elif version and element.find("{*}version") is not None:
            element.find("{*}version").text = version
pom.write(sys.argv[1], encoding="utf-8")
