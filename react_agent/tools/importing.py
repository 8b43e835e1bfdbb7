"""Imports a user's tool files, which can import each other but never shadow other modules."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, Self
from uuid import uuid4

import cloudpickle

from react_agent.errors import SetupError
from react_agent.redaction import describe_error


class FolderImporter(MetaPathFinder, Loader):
    """Imports a folder as a package with a unique name, so that each load runs its files again.

    Inside the `with` block, `import helpers` finds the folder's `helpers.py`, unless an installed
    module has that name.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._package = f"_tools_{uuid4().hex[:12]}"
        self._aliases: set[str] = set()

    def __enter__(self) -> Self:
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(self._path)]
        package = sys.modules[self._package] = module_from_spec(spec)
        # Other processes cannot import this package, so its code must be pickled with its tools.
        cloudpickle.register_pickle_by_value(package)
        PathFinder.invalidate_caches()
        sys.meta_path.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        sys.meta_path.remove(self)
        for name in list(sys.modules):
            if name.partition(".")[0] in self._aliases:
                del sys.modules[name]

    def import_file(self, file: Path) -> ModuleType:
        """Import one of the folder's files, unless another of them has already imported it."""
        name = f"{self._package}.{file.stem.replace('.', '_')}"
        if name not in sys.modules:
            spec = spec_from_file_location(name, self._path / file.name)
            assert spec is not None and spec.loader is not None
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    @contextmanager
    def reporting_errors(self, file: Path) -> Iterator[None]:
        """Turn any error into a one-line `SetupError` that names the user's file and line."""
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            places = [(frame.filename, frame.lineno) for frame in frames]
            cause = str(error) if isinstance(error, SetupError) else describe_error(error)
            if isinstance(error, SyntaxError):
                places.append((error.filename or "", error.lineno))
                cause = f"{type(error).__name__}: {error.msg}"
            where = str(file)
            for name, line in places:
                if self._is_user_code(Path(name)):
                    where = f"{file.parent / Path(name).relative_to(self._path)}, line {line}"
            raise SetupError(f"Cannot load {where}: {' '.join(cause.split())}") from error

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is None and PathFinder.find_spec(name, [str(self._path)]):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Make `helpers` an alias of `.helpers`, so that both imports give the same module."""
        name = module.__name__
        self._aliases.add(name)
        del sys.modules[name]  # Otherwise a circular import would get this empty placeholder.
        sys.modules[name] = import_module(f"{self._package}.{name}")

    def _is_user_code(self, file: Path) -> bool:
        """Whether this is the user's code, rather than a library installed below the folder."""
        this_package = Path(__file__).parents[1]
        return (
            file.is_relative_to(self._path)
            and not file.is_relative_to(this_package)
            and "site-packages" not in file.relative_to(self._path).parts
        )
