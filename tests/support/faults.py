"""Eight simulated H100 nodes, and ways to spoil them. The bad card is GPU 5 of n03."""

from orchestrator.records.findings import finding, part
from support.delivery import cards_of, entry_of, h100_nodes

NODES = h100_nodes(8)
QUICK = ["expect.level=quick"]


def only(share, *entries):
    return lambda name, index, entry: (
        share if (name, index) == ("n03", 5) and entry in (entries or [entry]) else 1
    )


def tells(**fields):
    return lambda name, index: fields if (name, index) == ("n03", 5) else {}


def between(share, is_slow):
    return lambda names, entry: share if names[1:] and is_slow(set(names)) else 1


def with_ports(change, names=("n03",)):
    return [
        n.model_copy(update={"ports": change(n.ports)}) if n.name in names else n for n in NODES
    ]


def third(**fields):
    return lambda ports: [*ports[:2], ports[2].model_copy(update=fields), *ports[3:]]


def with_error(code, **data):
    def amend(one, trial):
        for context in trial.contexts if ("n03", 5) in cards_of(one) else ():
            context.gpu_errors.extend(
                [finding(code, part("n03", 5), **data)] * (context.node == "n03")
            )
        return trial

    return amend


def wrong_under_load(one, trial):
    if entry_of(one) != "long load" or ("n03", 5) not in cards_of(one):
        return trial
    failure = {"status": "failed", "reason": "the bits differ", "timing": None, "values": {}}
    return trial.model_copy(update=failure | {"is_wrong": True, "gpu": "GPU-n03-5"})


def fades(one, trial):
    if entry_of(one) == "long load" and ("n03", 5) in cards_of(one):
        trial.timing.intervals[8:] = [(1.25, 100)] * 12
        trial.timing.rank_seconds[5][8:] = [1.25] * 12
    return trial


def dead_adapter(one, trial):
    if entry_of(one) != "between nodes" or "n03" not in trial.nodes:
        return trial
    return trial.model_copy(update={"status": "timeout", "reason": "it hung", "timing": None})


EVERY = [one.name for one in NODES]
