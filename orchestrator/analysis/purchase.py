"""Ranks every offer on the same work, and writes down the decision."""

from dataclasses import replace
from typing import Literal

from orchestrator.analysis import break_even
from orchestrator.analysis.bids import Bid
from orchestrator.analysis.cost import Usage, case_cost
from orchestrator.analysis.decision import decide
from orchestrator.analysis.mix import Mix
from orchestrator.analysis.offers import Market
from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.analysis.speedup import devices_used
from orchestrator.records.comparison import Comparison, Value, Which
from orchestrator.records.purchase import Offer, Purchase, Way
from orchestrator.spec.demand import Demand

_LIMITS = {"max_kw", "max_purchase", "max_yearly_cost"}


class Tender:
    """All the offers for one mix of work."""

    def __init__(self, market: Market, mix: Mix, demand: Demand | None, margin: float) -> None:
        self._market, self._mix, self._margin = market, mix, margin
        self._demand = demand or Demand()
        self._usage = Usage(market.utilisation, demand is not None, mix.is_from_rates)
        bids = [Bid(listing, mix, self._usage, self._demand) for listing in market.listings]
        self._decision = decide(bids, mix, margin)
        ranked = self._decision.ranked
        self._eligible = [bid for bid in ranked if bid.eligible]
        self._on_demand = next(
            (bid for bid in self._eligible if bid.tariff.price.terms == "on_demand"), None
        )
        # What a purchase pays back against: the baseline as it is owned, or else at its cheapest.
        self._present = min(
            (bid for bid in ranked if bid.side is market.baseline and bid.has_cost),
            key=lambda bid: bid.tariff.price.terms != "owned",
            default=None,
        )

    @property
    def recommendation(self) -> str | None:
        winner = self._decision.winner
        return winner.name if winner and not self._lacks_a_rival else None

    @property
    def _lacks_a_rival(self) -> bool:
        """One price decides nothing between two kinds."""
        return len(self._market.listings) == 1 and bool(self._market.unpriced)

    def offers(self) -> list[Offer]:
        return list(map(self._offer, self._decision.ranked))

    def purchase(self) -> Purchase:
        market, mix, decision = self._market, self._mix, self._decision
        outcome, depends_on = decision.outcome, decision.depends_on
        if outcome == "recommended" and self._lacks_a_rival:
            outcome = "not_measured"
            depends_on = [f"a price for {name}" for name in market.unpriced]
        return Purchase(
            outcome=outcome,
            currency=market.currency,
            baseline=market.baseline.name,
            device=market.baseline.device,
            close=[bid.name for bid in decision.close],
            depends_on=depends_on,
            weights=mix.weights,
            weights_from=mix.source,
            other_weights=[side.name for side in market.sides if mix.ignores_weights_of(side)],
            baseline_devices=mix.devices,
            utilisation=market.utilisation,
            is_sized=self._usage.is_sized,
            rates=mix.rates,
            limits=self._demand.model_dump(include=_LIMITS, exclude_none=True),
            payback_against=self._present.name if self._present else None,
            on_demand_offer=self._on_demand.name if self._on_demand else None,
            mix_changes=break_even.mix_changes(decision.ranked, mix.weights)
            if self._eligible
            else [],
            baseline_gaps=mix.baseline_gaps,
            left_out=mix.work.left_out,
            unpriced=market.unpriced,
            unused_rows=market.unused_rows,
            unused_columns=market.unused_columns,
        )

    def _offer(self, bid: Bid) -> Offer:
        offer = Offer(
            name=bid.name,
            hardware=bid.side.name,
            eligible=bid.eligible,
            cannot=bid.cannot,
            not_run=bid.not_run,
            ruled_out=bid.ruled_out,
            unknown=bid.unknown,
            single=_single(bid),
            quote=bid.tariff.quote(),
            ways=self._ways(bid),
        )
        figures: dict[str, object] = {}
        if bid.does_all:
            figures |= {
                key: getattr(bid.bill, key) for key in ("devices", "servers", "purchase", "kw")
            }
        if bid.has_cost:
            figures |= {"yearly_cost": bid.yearly_cost, "costs": bid.bill.costs}
            if self._eligible:
                figures["relative_cost"] = bid.cost_over(self._eligible[0])
            if self._present and bid is not self._present and bid.bill.purchase:
                figures["payback_years"] = break_even.payback_years(bid, self._present)
        if bid.eligible:
            if rival := next((other for other in self._eligible if other is not bid), None):
                figures["break_even"] = break_even.break_even_amount(bid, rival)
            if self._on_demand and bid.tariff.price.terms != "on_demand":
                even = break_even.break_even_utilisation(
                    bid, self._on_demand, self._usage.utilisation
                )
                figures["break_even_utilisation"] = even
        return offer.model_copy(update=figures)

    def _ways(self, bid: Bid) -> list[Way]:
        return [
            Way(
                entry=piece.entry,
                result=result.id,
                share=self._mix.shares[index],
                relative_time=relative_time,
                batch_size=result.case.params.get("batch_size"),
                precision=result.precision,
                devices=devices_used(result),
                metric=result.figure,
                host_bound=result.host_bound,
            )
            for index, piece, _, result, relative_time in bid.done
            if result.figure
        ]

    def priced(
        self, comparison: Comparison, sides: tuple[Side, Side], pairs: list[Pair]
    ) -> Comparison:
        """With the costs of each side's best offer."""
        ours, theirs = bids = [self._best_bid(side) for side in sides]
        cases = []
        for case, pair in zip(comparison.cases, pairs, strict=True):
            costs = {
                which: replace(getattr(case, which), cost=case_cost(bid.tariff, result))
                for which, bid, result in zip(("baseline", "candidate"), bids, pair, strict=True)
                if bid
            }
            cases.append(replace(case, **costs))
        value = self._value(ours, theirs) if ours and theirs and ours is not theirs else None
        return comparison.model_copy(update={"cases": cases, "value": value})

    def _best_bid(self, side: Side) -> Bid | None:
        names = (side.name, side.hardware)
        return next((bid for bid in self._decision.ranked if bid.side.name in names), None)

    def _value(self, baseline: Bid, candidate: Bid) -> Value:
        winner = decide([baseline, candidate], self._mix, self._margin).winner
        which: Which = "baseline" if winner is baseline else "candidate"
        have_costs = baseline.has_cost and candidate.has_cost
        return Value(
            currency=self._market.currency,
            ratio=baseline.cost_over(candidate) if have_costs else None,
            winner=which if winner else None,
            break_even=break_even.break_even_amount(candidate, baseline) if have_costs else None,
        )


def _single(bid: Bid) -> Literal["card", "set of cards", "machine"] | None:
    alone = [done.result for done in bid.done if done.result.targets == 1]
    if not alone:
        return None
    if bid.side.device != "gpu":
        return "machine"
    return "card" if any(result.case.devices == 1 for result in alone) else "set of cards"
