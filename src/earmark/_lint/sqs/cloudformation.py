"""The triggers of CloudFormation and SAM."""

from collections.abc import Callable, Iterator

from earmark._lint.findings import Finding, Side, side_or
from earmark._lint.languages.yaml_documents import read_yaml
from earmark._lint.project import Project
from earmark._lint.sqs.templates import Template
from earmark._lint.sqs.triggers import (
    FUNCTION_DEFAULT,
    QUEUE_DEFAULT,
    defined_elsewhere,
    is_another_service,
    judge_trigger,
)
from earmark._lint.values import NOTHING, Value, text_of

_MARKS = r"AWS::(Lambda::EventSourceMapping|Serverless::Function|SQS::Queue)"
_SAM_FUNCTION = "AWS::Serverless::Function"
_WINDOW = "MaximumBatchingWindowInSeconds"
_OF_OTHER_SOURCES = ("StartingPosition", "Topics", "Queues", "SelfManagedEventSource")


def check_cloudformation(project: Project) -> Iterator[Finding]:
    files = project.mentioning(_MARKS, project.named(r".*\.(ya?ml|json|template)"))
    for file in files:
        with project.reading(file):
            for document in project.parse(file, read_yaml) or []:
                yield from _check_template(Template(file, document), document)


def _check_template(template: Template, document: Value) -> Iterator[Finding]:
    def timeout_of(name: str) -> Side | None:
        if template.kind(name) != _SAM_FUNCTION:
            return None
        value = template.setting(name, "Timeout")
        value = value or template.at(document, "Globals", "Function", "Timeout")
        return side_or(FUNCTION_DEFAULT, "Timeout", value, template.place(name))

    yield from check_mappings(template, timeout_of)
    for name in template.resources:
        if limit := timeout_of(name):
            for event in (template.setting(name, "Events") or NOTHING).entries.values():
                options = template.at(event, "Properties")
                if text_of(template.at(event, "Type")) == "SQS" and options:
                    queue, window = template.at(options, "Queue"), template.at(options, _WINDOW)
                    if is_enabled(template.at(options, "Enabled")):
                        yield judge_queue(template, queue or event, name, limit, window)


def check_mappings(
    template: Template, timeout_of: Callable[[str], Side | None]
) -> Iterator[Finding]:
    """`timeout_of` knows the functions that aren't plain CloudFormation."""
    for name in template.resources:
        if template.kind(name) != "AWS::Lambda::EventSourceMapping":
            continue
        source = template.setting(name, "EventSourceArn")
        if source is None or not _takes_from_a_queue(template, name, source):
            continue
        function = template.target(template.setting(name, "FunctionName"), "FunctionName")
        if function and template.kind(function) in ("AWS::Lambda::Alias", "AWS::Lambda::Version"):
            function = template.target(template.setting(function, "FunctionName"), "FunctionName")
        limit = timeout_of(function) if function else None
        if function and template.kind(function) == "AWS::Lambda::Function":
            value = template.setting(function, "Timeout")
            limit = side_or(FUNCTION_DEFAULT, "Timeout", value, template.place(function))
        limit = limit or defined_elsewhere("Timeout", "function", template.place(name))
        window = template.setting(name, _WINDOW)
        yield judge_queue(template, source, function or name, limit, window)


def judge_queue(
    template: Template, arn: Value, function: str, limit: Side, window: Value | None
) -> Finding:
    queue = template.target(arn, "QueueName")
    if queue and template.kind(queue) == "AWS::SQS::Queue":
        value = template.setting(queue, "VisibilityTimeout")
        clock = side_or(QUEUE_DEFAULT, "VisibilityTimeout", value, template.place(queue))
        function += f" on {queue}"
    else:
        clock = defined_elsewhere("VisibilityTimeout", "queue", arn.place)
    return judge_trigger(function, clock, limit, side_or(0, "the batch window", window, None))


def is_enabled(flag: Value | None) -> bool:
    return flag is None or flag.data not in (False, "false")


def _takes_from_a_queue(template: Template, mapping: str, source: Value) -> bool:
    kind = template.kind(template.target(source, "QueueName") or "") or ""
    return (
        is_enabled(template.setting(mapping, "Enabled"))
        and kind in ("", "AWS::SQS::Queue", "AWS::CloudFormation::Stack")
        and not is_another_service(source)
        and not any(template.setting(mapping, key) for key in _OF_OTHER_SOURCES)
    )
