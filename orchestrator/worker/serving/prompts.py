"""What is sent: prompts that no cache has seen, in the form that the server takes."""

from __future__ import annotations

import itertools
import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

# Each is one token in the usual vocabularies, and all are equally long for those that split them.
WORDS = """
also area away back best body book both call care case city come data days does done down each
even ever face fact feel find fire food form four free from full game give good half hand hard
have head help here high home idea into just keep kind know land last late left less life like
line list live long look love made main make many mean mind more most move much must name near
need next once only open over page part past plan play read real rest room said same seen show
side site some soon such sure take talk team tell than that them then they this time town true
turn type upon used very view want week well went were what when will with word work year your
""".split()  # noqa: SIM905
# Every vocabulary has these.
SAFE_TOKEN_IDS = (32, 250)
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"


@dataclass(frozen=True)
class Dialect:
    """What one server takes."""

    url: str
    model: str
    headers: dict[str, str] = field(default_factory=dict)
    path: str = COMPLETIONS
    # The lowest and the highest, if it takes a prompt as ids. Its length is then exact.
    token_ids: tuple[int, int] | None = None
    # The field that keeps it from stopping early, if it has one.
    length_field: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    # Of a text, as its `usage` counts it.
    tokens_per_word: float = 1
    added_tokens: float = 0


class Call(NamedTuple):
    body: bytes
    # The tokens that are asked for. Those of a user's own prompt are not known.
    input_tokens: int | None
    output_tokens: int


def bounds(length: int | str) -> tuple[int, int]:
    """Of `256` or `128-512`."""
    low, _, high = str(length).partition("-")
    return int(low), int(high or low)


def call(dialect: Dialect, prompt: Any, input_tokens: int | None, output_tokens: int) -> Call:
    """`prompt` is a text, token ids or messages."""
    body = {"model": dialect.model, "max_tokens": output_tokens, **dialect.extras}
    body.update(stream=True, stream_options={"include_usage": True})
    if dialect.path == COMPLETIONS:
        body["prompt"] = prompt
    else:
        body["messages"] = (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        )
    if dialect.length_field == "generation_config":
        body["generation_config"] = json.dumps({"min_new_tokens": output_tokens})
    elif dialect.length_field:
        body[dialect.length_field] = True
    return Call(json.dumps(body).encode(), input_tokens, output_tokens)


def random_prompt(dialect: Dialect, tokens: int, draw: random.Random) -> Any:
    if dialect.token_ids:
        return draw.choices(range(*dialect.token_ids), k=tokens)
    count = max(1, round((tokens - dialect.added_tokens) / dialect.tokens_per_word))
    return " ".join(draw.choices(WORDS, k=count))


def read_prompts(path: str) -> list[dict[str, Any]]:
    """As the driver has written them: each has a `prompt`, and may have `output_tokens`."""
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


class Prompts:
    """One client process's supply, over all the levels of a trial."""

    def __init__(
        self, params: dict[str, Any], own: list[dict[str, Any]], index: int, clients: int
    ) -> None:
        self._draw, self._own = random.Random(), own
        self._input, self._output = params.get("input_tokens"), bounds(params["output_tokens"])
        self._numbers = itertools.count(index, clients)

    def next(self, dialect: Dialect, share_of_output: float = 1) -> Call:
        output, tokens = self._draw.randint(*self._output), None
        if self._own:
            rounds, place = divmod(next(self._numbers), len(self._own))
            prompt, output = (
                self._own[place]["prompt"],
                self._own[place].get("output_tokens", output),
            )
            if rounds:
                prompt = _tagged(prompt, f"{self._draw.getrandbits(24):x} ")
        else:
            tokens = self._draw.randint(*bounds(self._input or 1))
            prompt = random_prompt(dialect, tokens, self._draw)
        return call(dialect, prompt, tokens, max(1, round(output * share_of_output)))


def _tagged(prompt: Any, tag: str) -> Any:
    """A cache matches from the start, so a new start makes a prompt new."""
    if isinstance(prompt, str):
        return tag + prompt
    first, *rest = prompt
    content = first.get("content") or ""
    content = (
        tag + content if isinstance(content, str) else [{"type": "text", "text": tag}, *content]
    )
    return [{**first, "content": content}, *rest]
