"""Arize Phoenix, which takes OTLP. Only a slow test needs it, so it is installed on first use."""

from .environments import venv


def phoenix():
    needs = ("opentelemetry-sdk==1.44.0", "opentelemetry-instrumentation==0.65b0")  # It does not start on the latest.
    return venv("phoenix", ("arize-phoenix==20.26.1", *needs)) / "bin/phoenix"
