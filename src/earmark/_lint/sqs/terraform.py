"""The triggers of Terraform, also those made by the terraform-aws-modules for Lambda and SQS."""

from collections.abc import Callable, Container, Iterator
from posixpath import basename, dirname

from earmark._lint.findings import Finding, Side, side_or
from earmark._lint.languages.hcl import Hcl, read_hcl
from earmark._lint.project import Project, Unreadable
from earmark._lint.sqs.cloudformation import is_enabled
from earmark._lint.sqs.terraform_modules import Module, Resource
from earmark._lint.sqs.triggers import (
    FUNCTION_DEFAULT,
    QUEUE_DEFAULT,
    defined_elsewhere,
    is_another_service,
    judge_trigger,
)
from earmark._lint.values import NOTHING, Place, Value, text_of, unknown

_MAPPING = "aws_lambda_event_source_mapping"
_QUEUES = ("aws_sqs_queue", "terraform-aws-modules/sqs/aws")
_FUNCTIONS = ("aws_lambda_function", "terraform-aws-modules/lambda/aws")
_OF_OTHER_SOURCES = ("starting_position", "topics", "queues")


def check_terraform(project: Project) -> Iterator[Finding]:
    for file in project.mentioning(_MAPPING, project.named(r".*\.tf\.json")):
        with project.reading(file):
            raise Unreadable("Terraform's JSON form is not supported", "Write it as HCL")
    everything = project.named(r".*\.tf")
    if not project.mentioning("event_source_mapping|aws_sqs_queue", everything):
        return
    files: dict[str, list[str]] = {}
    for file in everything:
        files.setdefault(dirname(file), []).append(file)
    involved = project.mentioning(
        r'event_source_mapping|aws_sqs_queue|source\s*=\s*"\.', everything
    )
    modules = [Module(project, files, folder) for folder in dict.fromkeys(map(dirname, involved))]
    called = {module.folder_of(block) for module in modules for block in module.blocks}
    for folder in (module.folder for module in modules if module.folder not in called):
        with project.reading(files[folder][0]):
            for given in _variable_sets(project, folder, files):
                yield from _check_module(Module(project, files, folder, given=given))


def _variable_sets(
    project: Project, folder: str, modules: Container[str]
) -> list[dict[str, Value]]:
    """One for each file that is passed with -var-file, on top of those that load themselves."""
    automatic: dict[str, Value] = {}
    chosen = []
    files = project.named(r"terraform\.tfvars") + project.named(r"(?!terraform\.tfvars).*\.tfvars")
    for file in files:
        in_subfolder = dirname(dirname(file)) == folder and dirname(file) not in modules
        if (dirname(file) == folder or in_subfolder) and "example" not in basename(file):
            hcl = Hcl(file, lambda name, keys, place: unknown(place))
            blocks = project.parse(file, read_hcl) or []
            values = {k: hcl.value(v) for block in blocks[:1] for k, v in block.attributes.items()}
            if dirname(file) == folder and file.endswith(("terraform.tfvars", ".auto.tfvars")):
                automatic |= values
            else:
                chosen.append(values)
    return [automatic | values for values in chosen] or [automatic]


def _check_module(module: Module) -> Iterator[Finding]:
    for resource in module.resources():
        place = resource.block.place
        if resource.called:
            yield from _check_module(resource.called)
        elif resource.kind == _MAPPING:
            function = _target(module, resource.get("function_name"), "function_name")
            yield from _check_mapping(module, resource.get, function, resource.name, place)
        elif resource.kind in _FUNCTIONS:
            mappings = resource.get("event_source_mapping") or NOTHING
            for each in mappings.table.values() if mappings.known else [mappings]:
                yield from _check_mapping(module, each.get, resource, resource.name, place)


def _check_mapping(
    module: Module,
    option: Callable[[str], Value | None],
    function: Resource | None,
    name: str,
    place: Place,
) -> Iterator[Finding]:
    arn = option("event_source_arn")
    queue = _target(module, arn, "name")
    others = [option(key) or NOTHING for key in _OF_OTHER_SOURCES]
    if arn is None or is_another_service(arn) or not is_enabled(option("enabled")):
        return
    if any(each.known and each.data for each in others):
        return
    if queue and queue.kind.startswith("aws_") and queue.kind not in _QUEUES:
        return
    if function and function.kind == "aws_lambda_alias":
        function = _target(function.module, function.get("function_name"), "function_name")
    clock = _side(queue, _QUEUES, "visibility_timeout_seconds", QUEUE_DEFAULT)
    limit = _side(function, _FUNCTIONS, "timeout", FUNCTION_DEFAULT)
    yield judge_trigger(
        (function.name if function else name) + (f" on {queue.name}" if queue else ""),
        clock or defined_elsewhere("visibility_timeout_seconds", "queue", place),
        limit or defined_elsewhere("timeout", "function", place),
        side_or(0, "the batch window", option("maximum_batching_window_in_seconds"), None),
    )


def _side(resource: Resource | None, kinds: tuple[str, ...], key: str, default: int) -> Side | None:
    if resource is None or resource.kind not in kinds:
        return None
    return side_or(default, key, resource.get(key), resource.block.place)


def _target(module: Module, reference: Value | None, name_key: str) -> Resource | None:
    if reference and isinstance(reference.data, Resource):
        return reference.data
    wanted = (text_of(reference) or "").rpartition(":")[2]
    kinds = _QUEUES if name_key == "name" else _FUNCTIONS
    candidates = (each for each in module.resources() if each.kind in kinds)
    return next((each for each in candidates if text_of(each.get(name_key)) == wanted), None)
