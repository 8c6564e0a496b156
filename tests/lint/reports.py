from typing import NamedTuple


class Report(NamedTuple):
    findings: list
    passed: list

    @property
    def only(self):
        [finding] = self.findings
        return finding

    @property
    def verdicts(self):
        """Severity, clock and limit. A project where nothing was checked has none."""
        shown = self.findings or self.passed
        return list(dict.fromkeys((e["severity"], e["clock"], e["limit"]) for e in shown))

    @property
    def clean(self):
        return bool(self.passed) and not self.findings


def where(source):
    return f"{source['file']}:{source['line']}"
