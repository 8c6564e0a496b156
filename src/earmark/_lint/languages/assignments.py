"""Lines of `name = value`, as in .env and rabbitmq.conf."""

import io
import re

from dotenv.parser import parse_stream

from earmark._lint.values import Place, Value, unknown


def read_assignments(text: str, file: str) -> dict[str, Value]:
    found = {}
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        blank_lines = written[: len(written) - len(written.lstrip())].count("\n")
        place = Place(file, binding.original.line + blank_lines)
        if binding.error:
            for name in re.findall(r"^\s*(?:export )?([\w.]+)", written, re.MULTILINE):
                found[name] = unknown(place, "its line doesn't parse")
        elif binding.key and binding.value is not None:
            found[binding.key] = Value(binding.value, place)
    return found
