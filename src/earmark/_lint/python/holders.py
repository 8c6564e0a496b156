"""Finds the modules and classes of settings that a deployment could choose."""

import ast
import re
from collections.abc import Collection, Iterator

from earmark._lint.python.definitions import Class, Module
from earmark._lint.python.files import ANY_NAME, PythonFile, statements_in
from earmark._lint.python.program import Holder, Program

_LIKE_SETTINGS = re.compile(r"(^|/)(\w*(settings|config)\w*|conf)(/|\.py$)")
_FOR_TESTS = re.compile(r"(^|[/_])(py)?(tests?|testing|ci|e2e)(_\w+)?\.py$|^Test|Test(ing)?$")
_CHOSEN = r"""DJANGO_SETTINGS_MODULE['"\]]*\s*[,=]\s*['"]([\w.]+)"""


def holders_of(program: Program, names: Collection[str]) -> list[Holder]:
    """Those that have one of the names. One that only serves as the base of others is left out."""
    modules, project = program.modules, program.modules.project
    if not (direct := project.mentioning(rf"({'|'.join(names)})\s*[:=\[.]", modules.files)):
        return []
    chosen = set(_chosen(program))
    candidates = [
        file
        for file in modules.files
        if (_LIKE_SETTINGS.search(file) or file in chosen or file in direct)
        and not _FOR_TESTS.search(file)
    ]
    heirs = project.mentioning(r"import\s+\*|class \w+\(", candidates)
    found: list[Holder] = []
    bases: set[Holder] = set()
    for name in candidates:
        if name in (*direct, *heirs, *chosen) and (file := modules.load(name)):
            with project.reading(name):
                own = [each for each in _holders_in(file) if _has_any(program, each, names)]
                found += own
                bases.update(base for each in own for base in _bases(program, each))
    return [
        each for each in found if each not in bases or (each.file.name in chosen and not each.node)
    ]


def _chosen(program: Program) -> Iterator[str]:
    modules = program.modules
    for file in modules.project.mentioning("DJANGO_SETTINGS_MODULE", modules.files):
        for dotted in modules.project.captured(_CHOSEN, file):
            if (path := modules.find(dotted, file)) and (found := modules.file_of(path)):
                yield found


def _holders_in(file: PythonFile) -> list[Holder]:
    classes = [each for each in file.body if isinstance(each, ast.ClassDef)]
    if not _LIKE_SETTINGS.search(file.name):
        classes = [each for each in classes if re.search("Settings|Config", each.name)]
    return [Holder(file), *(Holder(file, e) for e in classes if not _FOR_TESTS.search(e.name))]


def _has_any(program: Program, holder: Holder, names: Collection[str]) -> bool:
    data = program.holder(holder).data
    return isinstance(data, Class | Module) and any(map(data.attribute, names))


def _bases(program: Program, holder: Holder) -> Iterator[Holder]:
    data, modules = program.holder(holder).data, program.modules
    if isinstance(data, Class):
        yield from (Holder(each.file, each.node) for each in data.lineage[1:])
        return
    for statement in statements_in(holder.file.body):
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == ANY_NAME:
            path = modules.named_by(statement, holder.file.name)
            if (
                path is not None
                and (name := modules.file_of(path))
                and (base := modules.load(name))
            ):
                yield Holder(base)
