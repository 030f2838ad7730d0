"""Rules for the source as a whole."""

import ast
from collections import defaultdict

import pytest
from support import ROOT

FOLDERS = ("src/videoscaffold", "modeling_videoscaffold", "processing", "train", "eval")


@pytest.fixture(scope="module")
def modules():
    files = {file.resolve() for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")}
    return {file.relative_to(ROOT.resolve()): ast.parse(file.read_bytes()) for file in files}


def type_names(module):
    """Its classes, and its aliases: names such as `Chat` that are assigned to."""
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (getattr(target, "id", "") for target in getattr(node, "targets", None) or [node.target])
            yield from (name for name in names if name.lstrip("_")[:1].isupper() and not name.isupper())


def test_no_class_or_type_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for file, module in modules.items():
        for name in type_names(module):
            homes[name].append(str(file))
    assert {"Stream", "Chat"} <= homes.keys()
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def private_names(modules):
    nodes = [node for module in modules for node in ast.walk(module)]
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    names |= {getattr(node, "attr", None) or getattr(node, "id", "") for node in stored}
    return {name for name in names if name.startswith("_") and not name.endswith("_")}


@pytest.mark.parametrize("folder", ["train", "eval"])
def test_training_and_evaluation_use_public_names_only(modules, folder):
    own, others = ([m for file, m in modules.items() if (file.parts[0] == folder) == mine] for mine in (True, False))
    nodes = [node for module in own for node in ast.walk(module)]
    reached = {node.name for node in nodes if isinstance(node, ast.alias)}
    reached |= {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) not in ("self", "super()")
    }
    theirs = private_names(others)
    assert "_memory" in theirs
    assert reached & theirs == set()
