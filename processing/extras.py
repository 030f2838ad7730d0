"""Says how to install an optional part that is missing."""

from importlib.util import find_spec


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise ImportError(f'This needs {", ".join(missing)}. In a clone of the project, run: pip install ".[{extra}]"')
