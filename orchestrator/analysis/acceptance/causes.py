"""Gives each symptom to the smallest part that accounts for it.

A card slows or stops all the work that it shares in, so symptoms are taken from the narrowest part
to the widest, and one that a narrower part explains is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.analysis.acceptance.symptoms import FAILURES, Symptom
from orchestrator.analysis.blame import blame
from orchestrator.analysis.outliers import is_node_pair
from orchestrator.records.findings import Part, part
from orchestrator.records.hardware import Node
from orchestrator.records.result import Result, part_of

_GPU, _GPU_LINK, _GPU_PAIR, _NODE, _NETWORK, _NODES = range(6)


def _breadth(whole: Part, is_pair: bool = False) -> int:
    if whole.links:
        return _GPU_LINK if whole.gpus else _NETWORK
    if whole.nodes[1:]:
        return _NODES
    return _GPU if len(whole.gpus) == 1 else _GPU_PAIR if is_pair else _NODE


class Causes:
    def __init__(self, nodes: list[Node], results: list[Result]) -> None:
        self._sizes = {node.name: len(node.gpus) for node in nodes}
        self._results = {result.id: result for result in results}
        self._pairs = [r for r in results if r.speed and (r.pair or is_node_pair(r))]
        self._kept: dict[Part, list[Symptom]] = defaultdict(list)
        self._by_node: dict[str, list[Symptom]] = defaultdict(list)

    def by_part(self, certain: list[Symptom], measured: list[Symptom]) -> dict[Part, list[Symptom]]:
        """The `certain` ones are from the inventory, and nothing explains them away."""
        for symptom in certain:
            self._keep(symptom)
        by_breadth = defaultdict(list)
        for symptom in measured:
            assert symptom.part
            by_breadth[_breadth(symptom.part, self._is_pair(symptom))].append(symptom)
        for breadth in sorted(by_breadth):
            left = [item for item in by_breadth[breadth] if not self._is_explained(item, breadth)]
            pairs = [item for item in left if self._is_pair(item)]
            others = [item for item in left if not self._is_pair(item)]
            for symptom in [*others, *self._pinned(pairs)]:
                self._keep(symptom)
        return self._kept

    def _is_pair(self, symptom: Symptom) -> bool:
        result = self._results.get(symptom.finding.result or "")
        return bool(
            result and (result.pair or is_node_pair(result)) and symptom.part == part_of(result)
        )

    def _keep(self, symptom: Symptom) -> None:
        assert symptom.part
        whole = symptom.part
        if 1 < len(whole.gpus) == self._sizes.get(whole.nodes[0]) and not whole.links:
            whole = Part(nodes=whole.nodes)
        parts = [Part(nodes=(name,), links=True) for name in whole.nodes]
        for item in parts if _breadth(whole) == _NETWORK else [whole]:
            self._kept[item].append(symptom.on(item))
            if not item.nodes[1:]:
                self._by_node[item.nodes[0]].append(symptom.on(item))

    def _is_explained(self, symptom: Symptom, breadth: int) -> bool:
        whole = symptom.part
        assert whole

        def is_explained_on(node: str) -> bool:
            for cause in self._by_node[node]:
                assert cause.part
                own = _breadth(cause.part, is_pair=len(cause.part.gpus) == 2)
                if own == _NODE and cause.code not in FAILURES and symptom.code in FAILURES:
                    is_within = cause.finding.result is None or breadth > _NODE
                elif cause.part.gpus and whole.gpus:
                    is_within = own < breadth and not set(cause.part.gpus).isdisjoint(whole.gpus)
                else:
                    is_within = own < breadth
                if is_within and cause.explains(symptom):
                    return True
            return False

        # A group's network is explained only if that of each of its nodes is.
        return (all if breadth == _NETWORK else any)(map(is_explained_on, whole.nodes))

    def _pinned(self, symptoms: list[Symptom]) -> Iterator[Symptom]:
        """Those of pairs, on the ends that are bad with all their partners."""
        groups = defaultdict(list)
        for symptom in symptoms:
            result = self._results[symptom.finding.result or ""]
            groups[result.node if result.pair else None, symptom.sort].append(symptom)
        for (node, _), group in groups.items():
            bad = {_ends(item.part, node): item for item in sorted(group, key=_mildest_first)}
            tried = {_ends(part_of(r), node) for r in self._pairs if _is_among(r, node)}
            blamed, left = blame(bad, sorted(tried - bad.keys()))
            for ends in blamed:
                for pair, symptom in bad.items():
                    for end in ends.intersection(pair):
                        yield symptom.on(
                            _end(end, node, is_all=len(ends) == self._sizes.get(node or ""))
                        )
            yield from (bad[pair] for pair in left)


def _mildest_first(symptom: Symptom) -> tuple[int, float]:
    order, shortfall = symptom.rank
    return -order, -shortfall


def _is_among(result: Result, node: str | None) -> bool:
    """Whether it is a pair of this node's GPUs, or with no node, a pair of nodes."""
    return result.node == node if result.pair else node is None


def _ends(pair: Part | None, node: str | None) -> tuple[str, ...]:
    assert pair
    return tuple(map(str, pair.gpus)) if node else pair.nodes


def _end(end: str, node: str | None, is_all: bool) -> Part:
    if node is None:
        return Part(nodes=(end,), links=True)
    return part(node) if is_all else Part(nodes=(node,), gpus=(int(end),), links=True)


def without_echoes(quarantines: list[Symptom], measured: list[Symptom]) -> list[Symptom]:
    """A node that was quarantined for the failures of one card is that card's fault."""
    failing = {
        symptom.part
        for symptom in measured
        if symptom.part and _breadth(symptom.part) == _GPU and symptom.shortfall is None
    }
    counts = Counter(card.nodes for card in failing)
    return [item for item in quarantines if item.part and counts[item.part.nodes] != 1]
