"""The triggers of serverless.yml."""

from collections.abc import Iterator

from earmark._lint.findings import Finding, Side, side_or
from earmark._lint.folding import overlaid
from earmark._lint.languages.yaml_documents import read_yaml
from earmark._lint.project import Project, Unreadable
from earmark._lint.sqs.cloudformation import check_mappings, is_enabled, judge_queue
from earmark._lint.sqs.serverless_variables import Variables
from earmark._lint.sqs.templates import Template
from earmark._lint.values import NOTHING, Value

_DEFAULT_TIMEOUT = 6
_ADVICE = "Save the output of `serverless print` as serverless.printed.yml"


def check_serverless(project: Project) -> Iterator[Finding]:
    for file in project.named(r"serverless([.-][\w.-]+)?\.(ya?ml|json)"):
        with project.reading(file):
            for document in project.parse(file, read_yaml) or []:
                yield from _check_service(file, document, Variables(project, file, document))
    for file in project.mentioning(r"\bsqs\b", project.named(r"serverless\.[cm]?[jt]s")):
        with project.reading(file):
            raise Unreadable("it is a program", _ADVICE)


def _check_service(file: str, document: Value, variables: Variables) -> Iterator[Finding]:
    def merged(section: str, *path: str) -> Value:
        """A section may be a list of parts, each from a file of its own."""
        whole = variables.at(document, section) or NOTHING
        parts = (variables.at(part, *path) for part in whole.items or [whole])
        return overlaid((part for part in parts if part and part.known), whole.place)

    resources = merged("resources", "Resources").entries
    functions = merged("functions").entries
    sections = {key: merged("resources", key) for key in ("Parameters", "Mappings", "Conditions")}
    generated = {_logical_id(name): each for name, each in functions.items()}
    template = Template(
        file, Value({"Resources": Value(generated | resources), **sections}), variables.expand
    )

    def timeout_of(name: str) -> Side | None:
        if name not in generated:
            return None
        value = template.at(generated[name], "timeout")
        value = value or template.at(document, "provider", "timeout")
        return side_or(_DEFAULT_TIMEOUT, "timeout", value, generated[name].place)

    yield from check_mappings(template, timeout_of)
    for name, function in functions.items():
        for event in (template.at(function, "events") or NOTHING).items:
            trigger, limit = template.at(event, "sqs"), timeout_of(_logical_id(name))
            options = trigger if trigger and trigger.known else None
            if trigger and limit and is_enabled(template.at(options, "enabled")):
                arn = template.at(trigger, "arn") or trigger
                window = template.at(options, "maximumBatchingWindow")
                yield judge_queue(template, arn, name, limit, window)
    listed = variables.at(document, "functions") or NOTHING
    for part in map(variables.expand, listed.items or [listed]):
        if not part.known:
            why = "some of its functions come from a variable that can't be resolved"
            raise Unreadable(why, _ADVICE, part.place.line if part.place else 1)


def _logical_id(function: str) -> str:
    name = function.replace("-", "Dash").replace("_", "Underscore")
    return f"{name[:1].upper()}{name[1:]}LambdaFunction"
