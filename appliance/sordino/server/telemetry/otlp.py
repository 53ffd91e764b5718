"""Spans as OTLP over HTTP, in protobuf, through the gateway's client."""

import os
from base64 import b64encode

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2 as wire

from sordino import __version__
from sordino.config.profile import Profile
from sordino.errors import SordinoError
from sordino.gateway.client import fetch
from sordino.gateway.destination import Destination
from sordino.log.scan import parse_line
from sordino.log.writer import Log

from .traces import Attributes, Span, Tracer

_PATH = "/v1/traces"


def _value(value: str | int | bool) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=value)
    return AnyValue(bool_value=value) if isinstance(value, bool) else AnyValue(int_value=value)


def _pairs(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items() if value is not None]


def _span(span: Span) -> wire.Span:
    return wire.Span(
        trace_id=span.trace,
        span_id=span.id,
        parent_span_id=span.parent,
        name=span.name,
        kind=wire.Span.SPAN_KIND_CLIENT if span.client else wire.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=span.start,
        end_time_unix_nano=span.end,
        attributes=_pairs(span.attributes),
        status=wire.Status(code=wire.Status.STATUS_CODE_ERROR) if span.attributes["error.type"] else None,
    )


class TraceSender:
    def __init__(self, profile: Profile, name: str, to: Destination) -> None:
        settings, self._to, self._tracer = profile.settings.traces[name], to, Tracer()
        langfuse = settings.preset == "langfuse"
        self._path = ""
        if not to.url.endswith(_PATH):
            self._path = f"/api/public/otel{_PATH}" if langfuse else _PATH
        self._resource: Attributes = {"service.name": "sordino"}
        if settings.preset == "phoenix":
            self._resource["openinference.project.name"] = "sordino"
        self._headers = {"Content-Type": "application/x-protobuf"}
        if langfuse:
            self._headers["x-langfuse-ingestion-version"] = "4"
        if settings.tenant:
            self._headers["X-Scope-OrgID"] = settings.tenant
        if variable := settings.api_key_env:
            key = os.environ.get(variable, "").strip()
            if not (key and key.isascii() and key.isprintable() and (":" in key or not langfuse)):
                form = "PUBLIC_KEY:SECRET_KEY" if langfuse else "one line of ASCII"
                raise profile.document.error(
                    ("traces", name, "api_key_env"), f"${variable} is not set to {form}. Export it."
                )
            self._headers["Authorization"] = (
                f"Basic {b64encode(key.encode()).decode()}" if langfuse else f"Bearer {key}"
            )

    def __call__(self, log: Log, lines: list[bytes]) -> str | None:
        spans = [_span(span) for line in lines for span in self._tracer.spans(log, parse_line(line))]
        if not spans:
            return None
        resource = Resource(attributes=_pairs(self._resource | {"service.instance.id": log.signer.public.name}))
        scoped = wire.ScopeSpans(scope=InstrumentationScope(name="sordino", version=__version__), spans=spans)
        request = service.ExportTraceServiceRequest(
            resource_spans=[wire.ResourceSpans(resource=resource, scope_spans=[scoped])]
        )
        status, reply = fetch(self._to, "POST", self._path, self._headers, request.SerializeToString())
        url = self._to.url + self._path
        if not 200 <= status < 300:
            remedy = "Check `api_key_env`." if status in (401, 403) else "Check the server, `url` and `preset`."
            raise SordinoError(f"{url} answers with status {status}. {remedy}")
        if reply.startswith(b"{"):  # Langfuse answers in JSON, whatever it was sent.
            return None
        try:
            partial = service.ExportTraceServiceResponse.FromString(reply).partial_success
        except DecodeError:
            raise SordinoError(f"{url} does not answer as an OTLP receiver does. Check `url` and `preset`.") from None
        if partial.rejected_spans:  # OTLP forbids sending these again.
            return f"{url} rejected {partial.rejected_spans} spans: {partial.error_message[:200]}"
        return None
