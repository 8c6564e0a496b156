"""A Terraform module: its variables, locals, resources and the modules that it calls."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from posixpath import join, normpath

from earmark._lint.languages.hcl import Block, Hcl, descend, read_hcl
from earmark._lint.languages.trees import source
from earmark._lint.project import Project
from earmark._lint.values import Place, Value, unknown

_IDENTITIES = ("arn", "id", "url", "name", "function_name", "qualified_arn")


@dataclass(eq=False)
class Resource:
    """One instance of a `resource` or a `module` block."""

    module: "Module"
    block: Block
    each: Value | None = None
    _attributes: dict[str, Value] = field(default_factory=dict)
    _called: "Module | None" = None

    @property
    def name(self) -> str:
        key = self.each and self.each.get("key")
        address = ".".join(self.block.labels).removeprefix("resource.")
        return self.module.prefix + address + (f"[{key.text}]" if key and key.text else "")

    @property
    def kind(self) -> str:
        """A resource's type, or a module's source."""
        if self.block.labels[0] == "module":
            return source(self.block.attributes.get("source")).strip('"')
        return self.block.labels[1]

    @property
    def called(self) -> "Module | None":
        folder = self.module.folder_of(self.block)
        if self._called is None and folder is not None and folder not in self.module.callers:
            self._called = Module(self.module.project, self.module.files, folder, caller=self)
        return self._called

    def get(self, name: str) -> Value | None:
        if name in self.block.attributes and name not in self._attributes:
            self._attributes[name] = unknown(self.block.place, "it refers to itself")
            hcl = Hcl(self.block.place.file, partial(self.module.follow, each=self.each))
            self._attributes[name] = hcl.value(self.block.attributes[name])
        return self._attributes.get(name)

    def read(self, keys: list[Value], place: Place | None) -> Value:
        """A resource's ARN or name stands for the resource."""
        name = (keys[0].text or "") if keys else ""
        if self.called and name:
            output = self.called.single("output", name)
            return descend((output and output.get("value")) or unknown(place), keys[1:])
        if not keys or name.endswith(_IDENTITIES):
            return Value(self, place)
        return descend(self.get(name.removeprefix("queue_")) or unknown(place), keys[1:])


class Module:
    def __init__(
        self,
        project: Project,
        files: Mapping[str, list[str]],
        folder: str,
        *,
        caller: Resource | None = None,
        given: Mapping[str, Value] | None = None,
    ) -> None:
        """`files` has those of each folder. `given` has the values of .tfvars files."""
        self.project, self.files, self.folder = project, files, folder
        self._caller, self._given = caller, given or {}
        self.prefix: str = f"{caller.name}." if caller else ""
        self.callers: list[str] = [folder, *(caller.module.callers if caller else [])]
        parsed = [project.parse(file, read_hcl) for file in files[folder]]
        self.blocks = [block for blocks in parsed for block in blocks or []]
        self._by_labels = {block.labels: Resource(self, block) for block in self.blocks}
        holders = [Resource(self, block) for block in self.blocks if block.labels == ("locals",)]
        self._locals = {name: each for each in holders for name in each.block.attributes}
        self._instances: dict[tuple[str, ...], dict[str, Resource] | None] = {}

    def single(self, *labels: str) -> Resource | None:
        return self._by_labels.get(labels)

    def folder_of(self, block: Block) -> str | None:
        """Of the local module that a block calls."""
        path = source(block.attributes.get("source")).strip('"')
        if block.labels[:1] != ("module",) or not path.startswith("."):
            return None
        folder = normpath(join(self.folder, path))
        folder = "" if folder == "." else folder
        return folder if folder in self.files else None

    def resources(self) -> Iterator[Resource]:
        for labels, resource in self._by_labels.items():
            if labels[:1] in (("resource",), ("module",)) and labels[1:]:
                count = resource.get("count")
                if count is None or count.number != 0:
                    instances = self._expanded(resource)
                    yield from [resource] if instances is None else instances.values()

    def follow(self, name: str, keys: list[Value], place: Place, each: Value | None) -> Value:
        key = (keys[0].text or "") if keys else ""
        if name == "each":
            return descend(each or unknown(place, "its for_each can't be resolved"), keys)
        if name == "var":
            return descend(self._variable(key, place), keys[1:])
        if name == "local" and key in self._locals:
            return descend(self._locals[key].get(key) or unknown(place), keys[1:])
        resource = (
            self.single(name, key) if name == "module" else self.single("resource", name, key)
        )
        if resource is None:
            return unknown(place, "it is defined elsewhere")
        keys = keys[1:]
        if instances := self._expanded(resource):
            if not keys:
                return Value({key: Value(one, place) for key, one in instances.items()}, place)
            resource = instances.get(keys[0].text or "", resource)
        repeated = resource.block.attributes.keys() & {"count", "for_each"}
        return resource.read(keys[1:] if repeated else keys, place)

    def _expanded(self, resource: Resource) -> dict[str, Resource] | None:
        labels = resource.block.labels
        if labels not in self._instances:
            table = resource.get("for_each")
            self._instances[labels] = None
            if table and isinstance(table.data, dict) and len(table.entries) == len(table.data):
                self._instances[labels] = {
                    key: Resource(self, resource.block, Value({"key": Value(key), "value": value}))
                    for key, value in table.entries.items()
                }
        return self._instances[labels]

    def _variable(self, name: str, place: Place) -> Value:
        if passed := self._caller.get(name) if self._caller else self._given.get(name):
            return passed
        declared = self.single("variable", name)
        if default := declared and declared.get("default"):
            return default.noted(f"the default of var.{name}")
        return unknown(place, f"var.{name} has no default")
