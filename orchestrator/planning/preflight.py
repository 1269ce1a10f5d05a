"""What is known, before anything starts, to keep a case off a kind of hardware."""

from orchestrator.planning.kinds import Kind
from orchestrator.spec.case import Case

# mxnet-cu112 1.9.1 has machine code for sm_50 to sm_86, which also serves sm_89, and no PTX.
MXNET_CAPABILITIES = ((5, 0), (8, 9))


def obstacle(case: Case, kind: Kind) -> str | None:
    node, gpus = kind.members[0]
    if node.architecture != "Linux x86_64":
        return f"the pinned MXNet is built for Linux x86_64, not {node.architecture}"
    capability = gpus[0].compute_capability if gpus else None
    oldest, newest = MXNET_CAPABILITIES
    if capability and not oldest <= capability <= newest:
        return (
            f"the pinned MXNet has no code for compute capability {capability[0]}.{capability[1]}, "
            "only for 5.0 to 8.9"
        )
    return None
