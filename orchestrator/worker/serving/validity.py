"""Whether a level measured the work that was asked for, and the server and not the client."""

from __future__ import annotations

from typing import Any

from ..failures import CaseError, LostError
from .load import Taken
from .stream import Outcome

# Of the tokens asked for: a difference that is worth a note, and one that makes it other work.
NOTABLE_GAP, MAX_GAP = 0.02, 0.10
# A server adds a token or two to a prompt, and any two chats begin with the same template.
ADDED_TOKENS, TEMPLATE_TOKENS = 2, 32
MAX_CACHED_SHARE = 0.05
# The client limited a level if it was this busy, or if its p99 lag is above both of these.
MAX_CPU_SHARE = 0.9
MAX_LAG_MS, MAX_LAG_OF_TTFT = 10, 0.1
# A client that lags while less busy than this was held up by something else.
IDLE_CPU_SHARE = 0.3


def check_client(level: dict[str, Any], taken: list[Taken], name: str) -> None:
    values, busy = level["values"], max(part.cpu_share for part in taken)
    lag, ttft = values.get("client_lag_p99", 0), values.get("ttft_p99", 0)
    if busy <= MAX_CPU_SHARE and lag <= max(MAX_LAG_MS, MAX_LAG_OF_TTFT * ttft):
        return
    cause = (
        f"the load client limited {name}: it was {busy:.0%} busy, with a p99 lag of {lag:.0f} ms"
    )
    if busy < IDLE_CPU_SHARE:
        raise LostError(f"{cause}; something else had its core")
    raise CaseError(f"{cause}; raise client_cores")


def check_lengths(taken: list[Taken], is_replay: bool) -> list[str]:
    """Holds `usage` against what was asked for. Returns notes."""
    answered = [o for part in taken for outcomes in part.outcomes for o in outcomes if not o.error]
    if not answered:
        return []
    notes = _gap(answered, "output", 0, "it stopped early, or its context is too short")
    if not is_replay:
        notes += _gap(answered, "input", ADDED_TOKENS, "it may have cut the prompts short")
    cached, read = _total(answered, "cached_tokens"), _total(answered, "input_tokens")
    if cached > max(MAX_CACHED_SHARE * read, TEMPLATE_TOKENS * len(answered)):
        text = "the server took a part of the prompts from its prefix cache"
        if not is_replay:
            raise CaseError(f"{text}, though each was new; turn that cache off")
        notes.append(f"{text}, which flatters it unless your traffic repeats as the file does")
    return notes


def _gap(answered: list[Outcome], side: str, allowed: int, cause: str) -> list[str]:
    counted, asked = (_total(answered, f"{side}_{name}") for name in ("tokens", "asked"))
    gap = (abs(counted - asked) - allowed * len(answered)) / asked
    if gap > MAX_GAP:
        raise CaseError(
            f"the server counted {counted / len(answered):,.0f} {side} tokens in a request where "
            f"{asked / len(answered):,.0f} were asked for; {cause}"
        )
    if gap > NOTABLE_GAP:
        return [f"the server's count of {side} tokens is over {NOTABLE_GAP:.0%} off what was asked"]
    return []


def _total(outcomes: list[Outcome], field: str) -> int:
    return sum(getattr(outcome, field) or 0 for outcome in outcomes)
