"""Public names that are listed once, for type checkers, and imported when they are first used."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from its imports `name as name`."""
    namespace = vars(sys.modules[package])
    homes = {
        alias.name: str(node.module)
        for node in ast.walk(ast.parse(namespace["__spec__"].loader.get_source(package)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(homes[name]), name)
        return namespace[name]

    return load, lambda: sorted({*namespace, *homes}), sorted(homes)
