"""A trial on its way: the orders for its nodes, and the record made of their answers."""

import random
import secrets
import time
from datetime import datetime, timezone

from orchestrator.analysis.intervals import cohort_of
from orchestrator.analysis.telemetry import disturbance
from orchestrator.cluster.fleet import START_SECONDS
from orchestrator.cluster.provision import Provision
from orchestrator.planning.schedule import Assignment
from orchestrator.records.folder import RunFolder
from orchestrator.records.trial import Meeting, Order, Outcome, Trial

# Above Ray's ports and below the kernel's ephemeral ones. A clash only costs an attempt.
PORTS = range(20000, 30000, 2)


class Flight:
    def __init__(self, assignment: Assignment, provision: Provision) -> None:
        self.assignment = assignment
        self.name = assignment.id + f"-attempt{assignment.attempt}" * (assignment.attempt > 1)
        # By node, in the order in which they came.
        self.outcomes: dict[str, Outcome] = {}
        self._started, self._clock = datetime.now(timezone.utc), time.monotonic()

        self.deadline = self._clock + assignment.planned.measure.timeout + START_SECONDS

        job, planned, case = provision.job, assignment.planned, assignment.planned.case
        addresses = [provision.fleet.address(seat.node) for seat in assignment.target]
        addresses = addresses if len(addresses) > 1 else ["127.0.0.1"]
        port, token = random.choice(PORTS), secrets.token_hex(16)
        self.orders = [
            Order(
                trial=self.name,
                case_id=planned.id,
                cohort=cohort_of(assignment.number, planned.measure),
                purpose=assignment.purpose,
                case=case,
                measure=planned.measure,
                seat=seat,
                node_rank=rank,
                meeting=Meeting(
                    address=addresses[rank], root_address=addresses[0], port=port, token=token
                ),
                runtime=provision.software[planned.hardware, case.environment].runtime,
                model_hash=job.models[case.model].digest if case.model in job.models else None,
                weights_hash=job.weights[case.weights].digest if case.weights else None,
                data_folder=job.data_folders.get(case.data),
                data_hash=provision.data_hashes.get(case.data),
                revealed=job.secrets.reveal(case.env, case.args),
                secrets=job.secrets.known,
            )
            for rank, seat in enumerate(assignment.target)
        ]

    @property
    def awaited(self) -> list[str]:
        return [order.seat.node for order in self.orders if order.seat.node not in self.outcomes]

    def store(self, folder: RunFolder, run_id: str | None) -> Trial:
        assignment, order = self.assignment, self.orders[0]
        by_rank = {seat.node: self.outcomes[seat.node] for seat in assignment.target}
        # The first rank to go wrong has the cause; the others only saw it go.
        faults = [one.reply for one in self.outcomes.values() if one.reply.status != "ok"]
        reply = min(
            faults, key=lambda one: one.fault == "peer", default=by_rank[order.seat.node].reply
        )
        fields = dict(reply)
        if reply.profile:
            trace = folder.write(f"traces/{self.name}.json", reply.profile.trace)
            fields["profile"] = reply.profile.model_copy(update={"trace": trace})
        log = "\n".join(f"== {node} ==\n{outcome.log}" for node, outcome in by_rank.items())
        places = [outcome.place for outcome in by_rank.values() if outcome.place]
        trial = Trial(
            id=assignment.id,
            attempt=assignment.attempt,
            run=run_id,
            case_id=assignment.planned.id,
            number=assignment.number,
            purpose=assignment.purpose,
            started=self._started,
            wall_seconds=time.monotonic() - self._clock,
            seats=list(assignment.target),
            places=places,
            disturbed=None if faults else disturbance(list(assignment.target), places),
            env=order.case.env,
            model_hash=order.model_hash,
            weights_hash=order.weights_hash,
            log=folder.write(f"logs/{self.name}.log", log),
            **fields,
        )
        folder.append(trial)
        return trial
