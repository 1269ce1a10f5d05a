"""What a recommendation rests on, what would change it, and what it does not know."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.core.values import listed, some
from orchestrator.records.comparison import Comparisons
from orchestrator.records.purchase import Offer, Purchase, Quote
from orchestrator.report import words
from orchestrator.report.recommendation import device_noun, money, percent, unit_of
from orchestrator.report.run_tables import unfinished
from orchestrator.report.view import View

MAX_NAMED, MAX_NOTES, MAX_MIX_CHANGES, MAX_PRICES = 6, 3, 2, 2
_LIMITS = {"max_kw": "{} kW", "max_purchase": "{} to pay now", "max_yearly_cost": "{} a year"}


def assumptions(purchase: Purchase, comparisons: Comparisons) -> Iterator[str]:
    offers = comparisons.offers
    yield _work(purchase)
    yield _ways(purchase, comparisons)
    notes = dict.fromkeys(
        offer.quote.note for offer in offers if offer.quote.note not in (None, *_said_by(offer))
    )
    if notes:
        yield f"The price file notes: {some(list(map(str, notes)), MAX_NOTES, '; ')}."
    unused = [
        f"{what} {some(names, 2 * MAX_NAMED, '; ')}"
        for what, names in (
            ("its columns", purchase.unused_columns),
            ("its rows", purchase.unused_rows),
        )
        if names
    ]
    if unused:
        yield f"Not used from the price file: {', and '.join(unused)}."
    if limits := [_LIMITS[key].format(f"{value:,.12g}") for key, value in purchase.limits.items()]:
        yield f"An offer may need at most {listed(limits)}."
    alike = defaultdict(list)
    for offer in offers:
        if offer.quote.terms in ("purchase", "owned"):
            alike[_power(offer.quote, purchase)].append(offer.name)
    for text, names in alike.items():
        yield (
            f"{some(names, MAX_NAMED, '; ')}: {text}"
            if len(alike) > 1
            else text[0].upper() + text[1:]
        )
    yield " ".join(dict.fromkeys(filter(None, (_terms(offer, purchase) for offer in offers))))


def _said_by(offer: Offer) -> list[str]:
    """A note that is already part of the offer's name."""
    note = offer.quote.note
    return [note] if note and note in offer.name else []


def _work(purchase: Purchase) -> str:
    busy = f"{purchase.utilisation:.0%} of the time"
    if purchase.rates:
        rates = [f"{entry} at {rate:,.12g}" for entry, rate in purchase.rates.items() if rate]
        return f"The work is {some(rates, MAX_NAMED, '; ')} a second, {busy}."
    count = purchase.baseline_devices
    devices = (
        f"{count:,.12g} {purchase.baseline} {device_noun(purchase)}{'' if count == 1 else 's'}"
    )
    text = f"The work keeps {devices} busy {busy}."
    if len(purchase.weights) > 1:
        source = "the job's weights" if purchase.weights_from == "job" else "your weights"
        text += f" By {source}, that time goes to {words.shares(purchase.weights, MAX_NAMED)}."
    if purchase.other_weights:
        text += f" The other weights in the job of {listed(purchase.other_weights)} are not used."
    return text


def _ways(purchase: Purchase, comparisons: Comparisons) -> str:
    text = "Every offer runs every case as the job has it"
    if comparisons.best_way:
        text = "Each offer uses its best batch size, precision and number of devices"
    elif comparisons.best_batch:
        text = "Each offer uses its best batch size"
    if comparisons.max_latency_ms:
        text += f", answering 99% of batches within {comparisons.max_latency_ms:g} ms"
    used = {
        offer.hardware: listed(words.precisions(way.precision for way in offer.ways))
        for offer in comparisons.offers
        if offer.eligible
    }
    if len(set(used.values()) - {""}) > 1:
        differing = [f"{hardware} in {names}" for hardware, names in used.items()]
        return f"{text}: {some(differing, MAX_NAMED, '; ')}."
    return f"{text}."


def _power(quote: Quote, purchase: Purchase) -> str:
    text = "electricity is not counted."
    if quote.electricity is not None:
        cooling = f", plus {quote.pue - 1:.0%} for cooling" if quote.pue > 1 else ""
        text = f"electricity is {quote.electricity:g} a kWh{cooling}."
    if quote.host_watts:
        besides = " besides its GPUs" if purchase.device == "gpu" else ""
        return f"{text} A server draws {quote.host_watts:,.12g} W{besides}."
    return f"{text} The power is that of the GPUs alone." if purchase.device == "gpu" else text


def _terms(offer: Offer, purchase: Purchase) -> str | None:
    quote = offer.quote
    if quote.terms == "on_demand":
        return "On-demand rent is paid only for the hours used."
    if quote.terms == "committed":
        return "Committed rent is paid for every hour."
    if quote.terms == "owned" and quote.resale:
        return "Keeping hardware gives up what it would sell for today."
    if quote.terms == "owned" and purchase.is_sized and quote.owned is None:
        return f"You own all of {offer.name} that the work takes."
    return None if quote.support or quote.hosting else "Support and hosting count only where shown."


def what_would_change(purchase: Purchase, comparisons: Comparisons) -> Iterator[str]:
    if purchase.outcome == "too_noisy":
        yield "More trials, on more cards, could tell the closest offers apart."
    if purchase.outcome in ("not_measured", "none_eligible"):
        if any(offer.not_run for offer in comparisons.offers):
            yield "Measuring what is missing: resume the run, or submit the whole job there."
        if any(offer.not_run or offer.cannot for offer in comparisons.offers):
            yield "Doing without an entry: --weight ENTRY=0 leaves it out."
        return
    leader, *rivals = [offer for offer in comparisons.offers if offer.eligible]
    has_lead = purchase.outcome == "recommended"
    if has_lead and rivals and leader.break_even:
        yield f"The lead is gone if {_price_move(leader, purchase)}."
    elif has_lead and rivals and leader.quote.terms == "owned" and rivals[0].yearly_cost:
        cost = money(rivals[0].yearly_cost.mean, purchase)
        yield f"The lead is gone if running {leader.name} costs {cost} a year."
    if purchase.outcome == "tie":
        yield f"A difference of more than {comparisons.margin * 100:g}% would break the tie."
    for rival in [offer for offer in rivals if offer.name not in purchase.close][:MAX_PRICES]:
        if rival.break_even:
            yield f"It is a draw if {_price_move(rival, purchase)}."
        elif rival.quote.terms != "owned":
            yield f"{rival.name} would cost more at any price."
    fixed = next((o for o in (leader, *rivals) if o.quote.terms != "on_demand"), None)
    if fixed and purchase.on_demand_offer:
        yield _renting(fixed, purchase.on_demand_offer)
    if not has_lead:
        return
    # With two entries, one's rise is the other's fall.
    changes = purchase.mix_changes[: 1 if len(purchase.weights) == 2 else MAX_MIX_CHANGES]
    moves = [
        f"{change.offer} is as cheap if {change.entry} goes from "
        f"{purchase.weights[change.entry]:.0%} to {change.share:.0%} of the work"
        for change in changes
    ]
    if moves:
        yield f"{'; '.join(moves)}."
    elif len(purchase.weights) > 1 and comparisons.offers[1:]:
        yield "No change in the share of any one entry puts another offer in the lead."


def _price_move(offer: Offer, purchase: Purchase) -> str:
    even, quote = offer.break_even or 0, offer.quote
    change = f"{percent(abs(even / quote.amount - 1))} {'more' if even > quote.amount else 'less'}"
    return f"{offer.name} costs {change}: {money(even, purchase)} {unit_of(quote, purchase)}"


def _renting(offer: Offer, rent: str) -> str:
    even = offer.break_even_utilisation
    if even is None or even > 1:
        return f"Renting {rent} costs less than {offer.name} at any utilisation."
    if not even:
        return f"{offer.name} costs less than renting {rent} at any utilisation."
    return (
        f"{offer.name} and renting {rent} break even at {even:.0%} utilisation. "
        "Below that, renting costs less."
    )


def not_measured(view: View, purchase: Purchase, comparisons: Comparisons) -> Iterator[str]:
    lacking = defaultdict(list)
    for offer in comparisons.offers:
        for gap in offer.not_run:
            lacking[offer.hardware, gap.reason].append(gap.work)
        yield from (f"{offer.name}: {text}." for text in offer.unknown)
    for (hardware, reason), names in lacking.items():
        works = some(list(dict.fromkeys(names)), MAX_NAMED, "; ")
        yield f"Not run in every way on {hardware}: {works} ({reason.rstrip('.')})."
    if gaps := [gap.work for gap in purchase.baseline_gaps]:
        yield (
            f"{purchase.baseline} has no figure for {some(gaps, MAX_NAMED, '; ')}. "
            "The amount of that work is set by the slowest hardware that has one."
        )
    if left_out := [gap.work for gap in purchase.left_out]:
        yield f"Skipped on all hardware, and left out: {some(left_out, MAX_NAMED, '; ')}."
    if idle := [entry for entry, share in purchase.weights.items() if not share]:
        yield f"Left out, having no weight: {some(idle, MAX_NAMED, '; ')}."
    if purchase.unpriced:
        yield f"Measured, but with no price: {some(purchase.unpriced, MAX_NAMED, '; ')}."
    yield from unfinished(view)
    differences = {
        difference.partition(":")[0]: None
        for comparison in comparisons.comparisons
        for difference in comparison.differences
    }
    if differences:
        yield f"The runs differ in more than hardware: {some(list(differences), MAX_NAMED)}."
    if cautious := [c.candidate for c in comparisons.comparisons if c.cautions]:
        yield f"Some figures carry cautions. See the details for {some(cautious, MAX_NAMED, '; ')}."
    if singles := dict.fromkeys(o.hardware for o in comparisons.offers if o.single):
        yield f"How much one specimen of {listed(list(singles), 'or')} differs from the next."
    yield "Work that is not in the job, the accuracy of each precision, networking and storage."
