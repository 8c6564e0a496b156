"""The `${…}` variables of serverless.yml."""

import re
from posixpath import dirname, join, normpath

from earmark._lint.environment import environment_of
from earmark._lint.folding import joined
from earmark._lint.languages.yaml_documents import read_yaml
from earmark._lint.project import Project
from earmark._lint.values import Place, Unknown, Value, text_of, unknown

_SOURCE = re.compile(r"(\w+)(?:\((.*)\))?(?::(.*))?", re.DOTALL)
_OF_CLOUDFORMATION = re.compile(r"AWS::\w+|[\w.]+")


class Variables:
    def __init__(self, project: Project, file: str, document: Value) -> None:
        self._project, self._file, self._document = project, file, document
        self._environment = environment_of(project, file)
        self._expanded: dict[tuple[str, Place], Value] = {}

    def at(self, value: Value | None, *path: str) -> Value | None:
        for key in path:
            value = value and self.expand(value).get(key)
        return value and self.expand(value)

    def expand(self, value: Value) -> Value:
        text, place = value.text or "", value.place or Place(self._file, 1)
        if "${" not in text:
            return value
        if (text, place) not in self._expanded:
            self._expanded[text, place] = unknown(place, "it refers to itself")
            self._expanded[text, place] = self._filled(text, place)
        return self._expanded[text, place]

    def _filled(self, text: str, place: Place) -> Value:
        # Variables nest, so each level collects its parts until its brace closes.
        levels: list[list[Value]] = [[]]
        for piece in filter(None, re.split(r"(\$\{|\}|,)", text)):
            if piece == "${":
                levels.append([])
            elif piece == "}" and len(levels) > 1:
                variable = self._first_that_is_set(levels.pop(), place)
                levels[-1].append(variable)
            else:
                levels[-1].append(Value(piece))
        if len(levels) > 1:
            return unknown(place)
        return levels[0][0] if len(levels[0]) == 1 else joined(levels[0], place)

    def _first_that_is_set(self, parts: list[Value], place: Place) -> Value:
        choices: list[list[Value]] = [[]]
        for part in parts:
            if part.place is None and part.text == ",":
                choices.append([])
            elif part.place or part.prefix.strip():
                choices[-1].append(part)
        value = unknown(place)
        for choice in choices:
            if len(choice) == 1 and choice[0].place:
                value = choice[0]
            else:
                address = joined(choice, place)
                value = self._looked_up(address, place) if address.text else address
            if not value.unset:
                break
        return value

    def _looked_up(self, written: Value, place: Place) -> Value:
        address = written.prefix.strip()
        if address[:1] in "'\"" or address.isdigit():
            return Value(address.strip("'\""), place)
        if _OF_CLOUDFORMATION.fullmatch(address):
            return Value(f"${{{address}}}", place)
        match = _SOURCE.fullmatch(address)
        source, argument, key = match.groups("") if match else ("", "", "")
        path, found = key.split(".") if key else [], None
        match source:
            case "self":
                found = self.at(self._document, *path)
            case "env":
                return self._environment.named_by(written.holding(key), place)
            case "sls" if key == "stage":
                found = Value(self._stage(), place)
            case "param":
                found = self._parameter(key)
            case "file":
                file = normpath(join(dirname(self._file), argument.strip("'\" ")))
                is_data = file in self._project and file.endswith((".yml", ".yaml", ".json"))
                documents = self._project.parse(file, read_yaml) if is_data else None
                if not documents:
                    return unknown(place, "it comes from a file that can't be read")
                found = self.at(documents[0], *path)
            case _ if source != "opt":
                return unknown(place, "it is looked up when the service is deployed")
        return found or Value(Unknown(why="it is given when you deploy", unset=True), place)

    def _stage(self) -> str:
        return text_of(self.at(self._document, "provider", "stage")) or "dev"

    def _parameter(self, name: str) -> Value | None:
        for stage in (self._stage(), "default"):
            for path in (("params", stage, name), ("stages", stage, "params", name)):
                if found := self.at(self._document, *path):
                    return found
        return None
