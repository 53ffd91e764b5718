"""Lists what source files import. It is a process of its own, so that a parser's crash or hang ends nothing else.

It reads a line `SUFFIX LENGTH` and that many bytes for each file, and writes a line of JSON for each.
"""

import json
import resource
import sys
from collections.abc import Iterator
from functools import cache

import tree_sitter_go
import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

MAX_MEMORY = 2 << 30
_PYTHON = """
(import_statement name: (_) @name)
(import_from_statement) @from
(call function: [(identifier) @f (attribute attribute: (identifier) @f)]
  arguments: (argument_list . (string . (string_start) . (string_content) @name . (string_end)))
  (#any-of? @f "import_module" "__import__" "importorskip"))
"""
_JAVASCRIPT = """
(import_statement source: (string) @quoted)
(export_statement source: (string) @quoted)
(call_expression function: (import) arguments: (arguments . [(string) (template_string)] @quoted))
(call_expression function: (_) @f arguments: (arguments . [(string) (template_string)] @quoted)
  (#any-of? @f "require" "require.resolve"))
"""
_TYPESCRIPT = _JAVASCRIPT + "(import_require_clause source: (string) @quoted)"
_GRAMMARS = {
    "py": (tree_sitter_python.language, _PYTHON),
    "go": (tree_sitter_go.language, "(import_spec path: (_) @quoted)"),
    "tsx": (tree_sitter_typescript.language_tsx, _TYPESCRIPT),
    **dict.fromkeys(("ts", "mts", "cts"), (tree_sitter_typescript.language_typescript, _TYPESCRIPT)),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), (tree_sitter_javascript.language, _JAVASCRIPT)),
}


@cache
def _tools(suffix: str) -> tuple[Parser, Query]:
    grammar, query = _GRAMMARS[suffix]
    language = Language(grammar())
    return Parser(language), Query(language, query)


def _text(node: Node | None) -> str:
    named = node and (node.child_by_field_name("name") or node)  # Without `as ALIAS`.
    return ((named and named.text) or b"")[:1000].decode(errors="surrogateescape")


def _imports(suffix: str, source: bytes) -> Iterator[str]:
    """Yield the names that a file imports. `from a import b` gives a.b, whether or not b is a module."""
    parser, query = _tools(suffix)
    found = QueryCursor(query).captures(parser.parse(source).root_node)
    yield from map(_text, found.get("name", ()))
    yield from (_text(node)[1:-1] for node in found.get("quoted", ()))
    for node in found.get("from", ()):
        module = _text(node.child_by_field_name("module_name"))
        for name in list(map(_text, node.children_by_field_name("name"))) or ["*"]:
            yield module + name if module.endswith(".") else f"{module}.{name}"


def main() -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    bound = MAX_MEMORY if hard_limit == resource.RLIM_INFINITY else min(MAX_MEMORY, hard_limit)
    resource.setrlimit(resource.RLIMIT_DATA, (bound, bound))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while header := sys.stdin.buffer.readline().decode().split():
        suffix, length = header
        source = sys.stdin.buffer.read(int(length))
        print(json.dumps(sorted(set(_imports(suffix, source)))), flush=True)


if __name__ == "__main__":
    main()
