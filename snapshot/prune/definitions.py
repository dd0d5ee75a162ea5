"""Find the tests that a file could define on another machine, where its conditions may turn out differently."""

import ast
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from snapshot.node_ids import without_parameters

_NAME_CREATING_CALLS = ("globals", "setattr", "exec")


@dataclass
class Definitions:
    """The names that a test file's source defines, such as TestLayer::test_forward."""

    names: set[str] = field(default_factory=set)  # Function names, and the ids that markers give.
    # Names that may hold any test: imports, assignments, and classes with bases or decorators.
    opaque: set[str] = field(default_factory=set)
    makes_names: bool = False  # Whether the file creates names that its source does not show.


def definitions_in(path: Path) -> Definitions:
    try:
        source = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Definitions(makes_names=True)
    found = Definitions()
    _gather(tree, "", found)
    found.makes_names |= b"getfixture(" in source  # This indicates doctests, which are collected only on request.
    return found


def _gather(parent: ast.AST, prefix: str, found: Definitions) -> None:
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                found.names.add(prefix + node.name)
                for part in node.decorator_list if node.name.startswith("test") else [node]:
                    for inner in ast.walk(part):
                        _note_call(inner, found)
                continue
            case ast.ClassDef():
                if node.bases or node.decorator_list:
                    found.opaque.add(prefix + node.name)
                _gather(node, f"{prefix}{node.name}::", found)
                continue
            case ast.alias(name="*"):
                found.makes_names = True
            case ast.alias():
                found.opaque.add(prefix + (node.asname or node.name))
            case ast.Name(ctx=ast.Store()):
                found.opaque.add(prefix + node.id)
        _note_call(node, found)
        _gather(node, prefix, found)


def _note_call(node: ast.AST, found: Definitions) -> None:
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in _NAME_CREATING_CALLS:
            found.makes_names = True
        case ast.Call(func=ast.Attribute(attr="golden") | ast.Name(id="golden")):
            for keyword in node.keywords:
                match keyword:
                    case ast.keyword(arg="id", value=ast.Constant(value=str(given))):
                        found.names.add(without_parameters(given))
                    case ast.keyword(arg="id"):
                        found.makes_names = True
