"""A finding: something wrong or worth knowing, as data. `finding_words.py` has its wording."""

from typing import Any

from pydantic import ConfigDict, computed_field, model_validator

from orchestrator.records.base import Record, Whole
from orchestrator.records.finding_words import WORDINGS, Severity
from orchestrator.records.hardware import gpu_label, node_label


class Part(Record):
    """Some hardware: nodes, or the same GPUs of each, or the links that they have to others."""

    nodes: tuple[str, ...]
    gpus: tuple[Whole, ...] = ()
    # Whether it is their links that are meant.
    links: bool = False

    def __str__(self) -> str:
        name = f"{node_label(list(self.nodes))} {gpu_label(list(self.gpus))}".strip()
        if not self.links:
            return name
        return f"{name}'s link" if self.gpus else f"{name}'s network"


def part(node: str, *gpus: int) -> Part:
    return Part(nodes=(node,), gpus=gpus)


class Finding(Record):
    # The computed fields are stored too, and are worked out anew when it is read.
    model_config = ConfigDict(extra="ignore")

    # Test this and `data`, since the wording of `text` may change.
    code: str
    # The hardware that it concerns.
    part: Part | None = None
    # The id of the result that it is about, if any.
    result: str | None = None
    data: dict[str, str | int | float | None] = {}
    # Where it was found, from the widest: a run's label, a result's hardware.
    context: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        return WORDINGS[self.code].severity

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return ": ".join([*self.context, self._filled(WORDINGS[self.code].text)])

    def predicate(self, is_worst: bool = False) -> str:
        """What it says of its part, which may be the worst of several."""
        wording = WORDINGS[self.code]
        template = wording.predicate or wording.text.removeprefix("{part} ")
        return self._filled(template, "up to " if is_worst else "")

    def _filled(self, template: str, up_to: str = "") -> str:
        ending = "" if self.data.get("count") == 1 else "s"
        return template.format_map({**self.data, "part": self.part, "s": ending, "up_to": up_to})

    @model_validator(mode="after")
    def _can_be_worded(self) -> "Finding":
        try:
            self._filled(WORDINGS[self.code].text)
        except (KeyError, TypeError, OverflowError):
            raise ValueError("a finding has an unknown code, or lacks its data") from None
        return self

    def within(self, context: str, **update: Any) -> "Finding":
        return self.model_copy(update={"context": (context, *self.context), **update})


def finding(code: str, part: Part | None = None, result: str | None = None, **data: Any) -> Finding:
    return Finding(code=code, part=part, result=result, data=data)


def distinct(findings: list[Finding]) -> list[Finding]:
    if not findings:
        return findings
    return list({(item.code, item.part, str(item.data)): item for item in findings}.values())
