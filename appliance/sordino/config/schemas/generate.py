"""Makes a schema from a file's model.

The readers take every scalar as text and convert it by its key, while an editor's parser has already made a number of
`id: 7` and nothing of an empty value. So each schema admits all the forms that the reader does.
"""

import json
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from sordino._verify.core.lines import JsonObject
from sordino._verify.shapes import NAME_PATTERN
from sordino.config.fields import Duration, Name
from sordino.config.group import Group
from sordino.config.plan import ChangesTests, Plan
from sordino.config.policy import Rules
from sordino.config.profile import Settings
from sordino.config.project import Config
from sordino.config.workflow import STEP_ID, TEST, StepId, Test, Tests, Workflow
from sordino.config.yamlfile import read_yaml

MODELS: dict[str, type[BaseModel]] = {
    "config": Config,
    "plan": Plan,
    "group": Group,
    "workflow": Workflow,
    "policy": Rules,
    "profile": Settings,
}
_TRUTHS = ["true", "false", "yes", "no", "on", "off", "y", "n", "t", "f", "1", "0"]
_TEXT = ["string", "number", "boolean"]


def _validator(kind: Any) -> object:
    return get_args(kind)[1].func


# JavaScript's expressions, which editors use, have no possessive `+`.
_PATTERNS = {_validator(Name): NAME_PATTERN.removesuffix("+"), _validator(StepId): STEP_ID, _validator(Test): TEST}


def _or_empty(schema: JsonObject) -> JsonObject:
    """Return the schema with null also allowed, since an empty value means the default."""
    if "enum" in schema:
        return schema | {"enum": list(dict.fromkeys([*schema["enum"], None]))}
    if "type" not in schema:
        return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
    types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return schema | {"type": list(dict.fromkeys([*types, "null"]))}


class _Generator(GenerateJsonSchema):
    def __init__(self) -> None:
        super().__init__(ref_template="#/definitions/{model}")
        self._descriptions = read_yaml(Path(__file__).with_name("descriptions.yaml")).data

    def str_schema(self, schema: Any) -> JsonObject:
        return {"type": _TEXT}

    def int_schema(self, schema: Any) -> JsonObject:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": r"^\+?[0-9][0-9_]*(\.0+)?$"}

    def decimal_schema(self, schema: Any) -> JsonObject:
        return {"type": ["number", "string"], "minimum": 0, "pattern": r"^\+?[0-9_.]+([eE][-+]?[0-9]+)?$"}

    def bool_schema(self, schema: Any) -> JsonObject:
        words = "|".join("".join(f"[{char}{char.upper()}]" for char in word) for word in _TRUTHS)
        return {"type": ["boolean", "string", "integer"], "pattern": f"^({words})$", "minimum": 0, "maximum": 1}

    def literal_schema(self, schema: Any) -> JsonObject:
        return {"enum": list(schema["expected"])}

    def nullable_schema(self, schema: Any) -> JsonObject:
        return _or_empty(self.generate_inner(schema["schema"]))

    def dict_schema(self, schema: Any) -> JsonObject:
        sizes = {"maxProperties": schema["max_length"]} if "max_length" in schema else {}
        return {"type": "object", "additionalProperties": self.generate_inner(schema["values_schema"]), **sizes}

    def default_schema(self, schema: Any) -> JsonObject:
        inner = self.generate_inner(schema["schema"])
        if {"type": "null"} not in inner.get("anyOf", ()):
            inner = _or_empty(inner)
        default = schema.get("default")
        return inner | {"default": default} if isinstance(default, str | int) else inner

    def function_after_schema(self, schema: Any) -> JsonObject:
        pattern = _PATTERNS.get(schema["function"]["function"])
        return super().function_after_schema(schema) | ({"pattern": f"^{pattern}$"} if pattern else {})

    def function_before_schema(self, schema: Any) -> JsonObject:
        inner = super().function_before_schema(schema)
        function = schema["function"]["function"]
        if function == _validator(Duration):
            return {"type": ["integer", "string"], "minimum": 1, "pattern": "^[0-9]{1,9} ?[smhdSMHD]?$"}
        if function == get_args(ChangesTests)[-1].func:
            return {"anyOf": [self.bool_schema(schema), inner]}
        return {"anyOf": [inner["items"], inner]} if function == _validator(Tests) else inner

    def model_schema(self, schema: Any) -> JsonObject:
        generated = super().model_schema(schema)
        descriptions: dict[str, str] = {}
        for model in reversed(schema["cls"].__mro__):
            descriptions |= self._descriptions.get(f"{model.__module__.rpartition('.')[2]}.{model.__name__}", {})
        for key in descriptions.keys() & generated["properties"].keys():
            generated["properties"][key]["description"] = descriptions[key]
        return {key: value for key, value in generated.items() if key not in ("title", "description")}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonObject, parent_key: str | None = None) -> JsonObject:
        return value


def schema_text(name: str) -> str:
    model = MODELS[name]
    model.model_rebuild()
    generated = _Generator().generate(model.__pydantic_core_schema__)
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"Sordino {name}"}
    definitions = {"definitions": dict(sorted(generated.pop("$defs").items()))}
    return json.dumps(head | (_or_empty(generated) if model is Config else generated) | definitions, indent=2) + "\n"
