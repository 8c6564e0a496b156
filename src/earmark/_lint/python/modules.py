"""Finds the file that an import names, without knowing `sys.path`."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from posixpath import basename, dirname, join

from earmark._lint.project import Project, folders_above, nearest
from earmark._lint.python.files import PythonFile, read_python


class Modules:
    """A module goes by its path, without `.py` or `/__init__.py`."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.files = project.code(".py")

    def __contains__(self, path: str) -> bool:
        return path in self._by_name.get(basename(path), ())

    def load(self, file: str) -> PythonFile | None:
        return self.project.parse(file, read_python)

    def mentioning(self, pattern: str, files: Iterable[str] | None = None) -> list[PythonFile]:
        found = self.project.mentioning(pattern, self.files if files is None else files)
        return list(filter(None, map(self.load, found)))

    def file_of(self, path: str) -> str | None:
        files = (join(path, "__init__.py"), f"{path}.py")
        return next((each for each in files if each in self.project), None)

    def find(self, dotted: str, importer: str) -> str | None:
        tail = dotted.replace(".", "/")
        found = [
            path
            for path in self._by_name.get(basename(tail), ())
            if f"/{path}".endswith(f"/{tail}") and self._may_import(importer, path, tail)
        ]
        return min(nearest(importer, found, lambda path: f"{path}/"), key=len, default=None)

    def named_by(self, statement: ast.ImportFrom, importer: str) -> str | None:
        if not statement.level:
            return self.find(statement.module or "", importer)
        folders = list(folders_above(importer))[statement.level - 1 :]
        if not folders or not statement.module:
            return next(iter(folders), None)
        path = join(folders[0], statement.module.replace(".", "/"))
        return path if path in self else None

    def _may_import(self, importer: str, path: str, tail: str) -> bool:
        """A file such as proj/celery.py must not be taken for the library."""
        root = path.removesuffix(tail).rstrip("/")
        if tail == "celery" or f"{path}.py" == importer:
            return False
        if "/" in tail:
            return True
        is_package = bool(root) and join(root, "__init__.py") in self.project
        if root in folders_above(importer):
            return not is_package or (root == dirname(importer) and tail.endswith("config"))
        return not is_package and join(path, "__init__.py") in self.project

    @cached_property
    def _by_name(self) -> dict[str, dict[str, None]]:
        paths: dict[str, dict[str, None]] = {}
        for path in self._paths():
            paths.setdefault(basename(path), {})[path] = None
        return paths

    def _paths(self) -> Iterator[str]:
        for file in self.files:
            yield file.removesuffix(".py")
            yield from folders_above(file)
