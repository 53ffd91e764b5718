"""Arize Phoenix, which takes OTLP. Only a slow test needs it, so it is installed on first use."""

from .environments import venv


def phoenix():
    return venv("phoenix", ("arize-phoenix==20.26.1", "setuptools<81")) / "bin/phoenix"
