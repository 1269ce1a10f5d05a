"""Joins parts that are wrong alike into one fault: a slot, a node, a group of nodes, the fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.analysis.acceptance.symptoms import FAILURES, SLOWNESS, Symptom
from orchestrator.core.values import listed, some
from orchestrator.records.acceptance import Fault, Identity, Scope
from orchestrator.records.finding_words import SLOW_CAUSES, WORDINGS
from orchestrator.records.findings import Part
from orchestrator.records.hardware import Node, gpu_label

# With this share of its cards, a node or the fleet is wrong as a whole.
WHOLE = 0.8
# More parts than this that are wrong alike share a line.
MAX_APART = 8
MAX_NAMED, MAX_EVIDENCE = 8, 4


class Faults:
    def __init__(self, nodes: list[Node], by_part: dict[Part, list[Symptom]]) -> None:
        self._nodes, self._sizes = nodes, {node.name: len(node.gpus) for node in nodes}
        self._cards = {(node.name, gpu.index): gpu for node in nodes for gpu in node.gpus}
        self._symptoms = {
            part: sorted(found, key=lambda item: item.rank) for part, found in by_part.items()
        }

    def __iter__(self) -> Iterator[Fault]:
        alike = defaultdict(list)
        for part, (lead, *_) in self._symptoms.items():
            alike[lead.sort, part.links, len(part.nodes), len(part.gpus)].append(part)
        for (_, links, nodes, gpus), parts in alike.items():
            if (nodes, gpus) == (1, 1):
                yield from self._of_cards(parts)
            elif (nodes, gpus) == (1, 0):
                is_fleet = parts[1:] and len(parts) >= WHOLE * len(self._nodes)
                alone: Scope = "link" if links else "node"
                yield self._fault("fleet" if is_fleet else "nodes" if parts[1:] else alone, parts)
            else:
                yield from self._apart("link", parts)

    def _of_cards(self, parts: list[Part]) -> Iterator[Fault]:
        counts = Counter(part.nodes[0] for part in parts)
        if len(counts) > 1 and len(parts) >= WHOLE * len(self._cards):
            yield self._fault("fleet", parts)
            return
        whole = {n for n, count in counts.items() if count >= max(2, WHOLE * self._sizes[n])}
        slots = Counter(part.gpus for part in parts if part.nodes[0] not in whole)
        hosts = sum(map(bool, self._sizes.values()))
        has_slots = max(self._sizes.values()) > 1 and max(slots.values(), default=0) >= max(
            2, hosts / 2
        )
        # The mildest of slots that get steadily worse shows in only a few nodes.
        least = min((self._shortfall(part) for part in parts if slots[part.gpus] > 1), default=0)
        groups: dict[tuple[Scope, str], list[Part]] = defaultdict(list)
        for part in parts:
            if part.nodes[0] in whole:
                groups["nodes" if len(whole) > 1 else "node", ""].append(part)
            elif has_slots and (slots[part.gpus] > 1 or self._shortfall(part) < least):
                groups["slot", ""].append(part)
            else:
                groups["node", part.nodes[0]].append(part)
        apart = []
        for (scope, node), group in groups.items():
            if node and len(group) < 3:
                apart += group
            else:
                yield self._fault(scope, group)
        yield from self._apart("link" if parts[0].links else "gpu", apart)

    def _apart(self, scope: Scope, parts: list[Part]) -> list[Fault]:
        if len(parts) > MAX_APART:
            return [self._fault("nodes", parts)]
        return [self._fault(scope, [part]) for part in parts]

    def _fault(self, scope: Scope, parts: list[Part]) -> Fault:
        symptoms = sorted((s for part in parts for s in self._symptoms[part]), key=lambda s: s.rank)
        lead, gaps = symptoms[0], [self._shortfall(part) for part in parts]
        gaps_differ = all(gaps) and max(gaps) - min(gaps) >= 0.02
        evidence = _evidence(symptoms, gaps_differ)
        if gaps_differ:
            evidence.append(f"the least shortfall is {min(gaps):.0%}")
        nodes = tuple(sorted({name for part in parts for name in part.nodes}))
        slots = sorted({index for part in parts for index in part.gpus})
        is_uniform = (
            parts[1:] and scope in ("slot", "node") and len(slots) < self._sizes.get(nodes[0], 0)
        )
        whole = Part(nodes=nodes, gpus=tuple(slots) if is_uniform else (), links=parts[0].links)
        devices = [
            Identity.of(name, self._cards[name, index])
            for part in parts
            for name in part.nodes
            for index in part.gpus
            if (name, index) in self._cards and not part.nodes[1:]
        ]
        return Fault(
            **dict(lead.finding) | {"part": whole if parts[1:] else parts[0]},
            scope=scope,
            subject=self._subject(scope, parts, whole, devices),
            parts=parts,
            shortfall=max(gaps) or None,
            evidence=evidence,
            cause=_cause(lead, scope, parts[0]),
            devices=devices,
        )

    def _shortfall(self, part: Part) -> float:
        return next((item.shortfall for item in self._symptoms[part] if item.shortfall), 0)

    def _subject(
        self, scope: Scope, parts: list[Part], whole: Part, devices: list[Identity]
    ) -> str:
        if not parts[1:]:
            if parts[0].nodes[1:] and not parts[0].links:
                return " with ".join(parts[0].nodes)
            return f"{parts[0]} ({'; '.join(map(str, devices))})" if devices else str(parts[0])
        nodes, are_cards = _listed(list(whole.nodes), MAX_NAMED), len(parts[0].gpus) == 1
        owner = f"The {'link' if are_cards else 'network'} of each" if whole.links else "Each"
        if len(whole.gpus) == 1 and not whole.links:
            return f"{gpu_label(list(whole.gpus))} of each of {nodes}"
        if whole.gpus:
            return f"{owner} of {gpu_label(list(whole.gpus))} on {nodes}"
        if len(parts[0].nodes) > 1 or parts[0].gpus[1:]:
            return f"Each of {len(parts):,} links on {nodes}"
        count, total = len(parts), len(self._cards if are_cards else self._nodes)
        if scope == "fleet":
            every = "the" if count == total else f"{count:,} of the"
            return f"{owner} of {every} {total:,} {'GPUs' if are_cards else 'nodes'}"
        return f"{owner} of {count:,} GPUs on {nodes}" if are_cards else f"{owner} of {nodes}"


def _cause(lead: Symptom, scope: Scope, first: Part) -> str | None:
    if lead.is_disturbed:
        return "other work on its devices; retest it when it is idle"
    if lead.code in FAILURES and scope == "gpu":
        return "the card, if the others ran the same work; its trials' logs say more"
    if lead.code not in SLOWNESS:
        return WORDINGS[lead.code].cause
    if first.gpus and (first.links or scope == "link") and not first.nodes[1:]:
        return SLOW_CAUSES["GPU link"]
    return SLOW_CAUSES["uplink" if first.links and scope == "nodes" else scope]


def unplaced(symptoms: list[Symptom], places: dict[str, str]) -> Iterator[Fault]:
    """Of symptoms that name no part. `places` has each result's hardware, by its id."""
    groups = defaultdict(list)
    for symptom in symptoms:
        groups[places.get(symptom.finding.result or "", "The cluster"), symptom.sort].append(
            symptom
        )
    for (subject, _), group in groups.items():
        lead, *_ = group = sorted(group, key=lambda symptom: symptom.rank)
        yield Fault(
            **dict(lead.finding),
            scope="fleet",
            subject=subject,
            shortfall=lead.shortfall,
            evidence=_evidence(group),
            cause=WORDINGS[lead.code].cause,
        )


def _evidence(symptoms: list[Symptom], gaps_differ: bool = False) -> list[str]:
    """The worst of each sort, with the entries that show it."""
    by_code = defaultdict(list)
    for symptom in symptoms:
        by_code[symptom.code, symptom.sort].append(symptom)
    said, parts = [], {symptom.part for symptom in symptoms}
    for (code, _), (worst, *others) in by_code.items():
        if code in ("attempt_failed", "untested") and len(by_code) > 1:
            continue  # what else is said of it tells more
        entries = list(dict.fromkeys(name for item in (worst, *others) for name in item.entries))
        shown = f" [{_listed(entries, 3)}]" if entries else ""
        count = len({item.part for item in (worst, *others)})
        which = f", in {count:,} of them" if count < len(parts) else ""
        said.append(worst.finding.predicate(gaps_differ).rstrip(".") + shown + which)
    return said[:MAX_EVIDENCE] or [symptoms[0].finding.predicate()]


def _listed(names: list[str], most: int) -> str:
    return some(names, most) if names[most:] else listed(names)
