"""The JSON Schemas, against a real validator and a YAML parser that makes numbers and booleans as an editor's does."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from engine.test_workflow_files import compiled
from harness import ROOT
from sordino.config.schemas.generate import MODELS, schema_text
from sordino.config.yamlfile import Document, parse_yaml
from sordino.errors import SordinoError

SCHEMAS = {name: json.loads((ROOT / f"schemas/{name}.json").read_text()) for name in MODELS}
SHIPPED = {
    "policy": "policies/*.yaml",
    "profile": "profiles/*.yaml",
    "plan": "examples/**/plan.yaml",
    "workflow": "appliance/sordino/engine/workflows/shipped/*.yaml",
    "config": "appliance/sordino/agents/roles.yaml",
}


def editor_accepts(name, text):
    return Draft7Validator(SCHEMAS[name]).is_valid(yaml.safe_load(text))


def reader_accepts(name, text):
    try:
        parse_yaml(Document(name, text)).parse(MODELS[name])
    except SordinoError:
        return False
    return True


@pytest.mark.parametrize("name", MODELS)
def test_each_copy_is_current_and_describes_every_key(name):
    assert SCHEMAS[name] == json.loads(schema_text(name)), "run scripts/schemas"
    Draft7Validator.check_schema(SCHEMAS[name])
    models = [SCHEMAS[name], *SCHEMAS[name]["definitions"].values()]
    bare = [key for model in models for key, schema in model["properties"].items() if "description" not in schema]
    assert not bare, "describe these in appliance/sordino/config/schemas/descriptions.yaml"


def test_the_command_prints_a_schema(site):
    assert site.sordino("schema", "plan").out == (ROOT / "schemas/plan.json").read_text()
    assert "Did you mean `policy`?" in site.sordino("schema", "polcy").err


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_files_are_accepted(name):
    assert {editor_accepts(name, path.read_text()) for path in ROOT.glob(SHIPPED[name])} == {True}


def test_documented_examples_are_accepted():
    kinds = set()
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for text in re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text()):
            keys = yaml.safe_load(text).keys()
            if fitting := [name for name, model in MODELS.items() if keys <= model.model_fields.keys()]:
                assert any(editor_accepts(name, text) for name in fitting), (page.name, text)
                kinds.update(fitting)
            else:
                assert "program" in keys, (page.name, text)  # An adapter, which has no schema.
            assert "steps" not in keys or compiled(text, goal="x")
    assert kinds == set(MODELS)


@pytest.mark.parametrize(
    ("name", "text", "accepted"),
    [
        ("config", "", True),
        ("config", "gates:\nprofile:\nlimits:\nagents:", True),
        ("config", "env: {CI: true, N: 1}\ngates: [{name: 1.5, run: true, timeout: '60'}]", True),
        ("config", "endpoints: {a: {url: 'http://a', model: 7, price: {input: 0.5, output: '1e-3'}}}", True),
        ("config", "gate: []", False),
        ("config", "endpoints: {a: {url: 'http://a', model: m, api_key: x}}", False),
        ("config", "agents: {a: {adaptor: aider}}", False),
        ("config", "profile: open", False),
        ("config", "gates: [{name: a, run: x, timeout: 5m}]", False),
        ("plan", "tasks: [{id: 7, prompt: 1, needs: , kind: , approval: }, {id: b, prompt: x, needs: [7]}]", True),
        ("plan", "tasks: [{id: a, prompt: x, need: [b]}]", False),
        ("plan", "tasks: [{id: a, prompt: }]", False),
        ("plan", "tasks: [{id: a b, prompt: x}]", False),
        ("plan", "tasks: [{id: a, prompt: x, attempts: 0}]", False),
        ("policy", "approvals: [{paths: [a], role: r, expires: 3d}, {paths: [a], role: r, expires: 60}]", True),
        ("policy", "roles: {r: }\nsign_commits: 'Yes'\nprotect_config: 0\nbudgets: {run: {tokens: 2_000}}", True),
        ("policy", "approvals: [{paths: [a], role: r, expires: 3w}]", False),
        ("policy", "budgets: {run: {token: 1}}", False),
        ("policy", "sign_commits: maybe", False),
        ("profile", "mirrors: {a: {url: 'http://a', adress: x}}", False),
        ("workflow", "inputs: {goal: , n: {default: 3}}\nsteps: [{id: 1, run: true, when: [a failed]}]", True),
        ("workflow", "steps: [{id: a, run: x, when: a.failed}]", False),
        ("workflow", "steps: [{id: a, loop: {max: 2, until: b passed, steps: [{id: b, rnu: x}]}}]", False),
    ],
)
def test_a_schema_agrees_with_the_reader(name, text, accepted):
    assert (editor_accepts(name, text), reader_accepts(name, text)) == (accepted, accepted)
