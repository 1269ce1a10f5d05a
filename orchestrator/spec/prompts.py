"""Reads a user's JSONL file of prompts, and writes each in the one form that a worker takes."""

import json
from dataclasses import replace
from typing import Any

from charset_normalizer import from_bytes

from orchestrator.spec.sources import Source

_TEXT_KEYS = ("messages", "prompt", "text", "input", "question")
_LENGTH_KEYS = ("output_tokens", "max_tokens", "max_completion_tokens", "output_length")
_EXAMPLE = 'Write a line for each, like {"prompt": "Hello", "output_tokens": 100}.'


def read_prompts(source: Source) -> Source:
    """Raises ValueError, with the line."""
    text = str(from_bytes(source.files[source.main], cp_isolation=["utf_8", "utf_16"]).best() or "")
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                lines.append(json.dumps(_prompt(json.loads(line))))
            except ValueError as error:
                cause = "is not JSON" if isinstance(error, json.JSONDecodeError) else error
                raise ValueError(f"line {number} of {source.main} {cause}. {_EXAMPLE}") from None
    if not lines:
        raise ValueError(f"{source.main} has no prompts in UTF-8. {_EXAMPLE}")
    return replace(source, files={source.main: "\n".join(lines).encode()})


def _prompt(given: Any) -> dict[str, Any]:
    fields = given if isinstance(given, dict) else {"prompt": given}
    if isinstance(fields.get("body"), dict):  # as in a file for OpenAI's batch API
        fields = fields["body"]
    prompt = next((fields[key] for key in _TEXT_KEYS if fields.get(key)), None)
    if isinstance(prompt, list):
        if not all(isinstance(item, dict) and "role" in item for item in prompt):
            raise ValueError("has messages with no role")
        while prompt and prompt[-1]["role"] == "assistant":  # a log has the answer too
            prompt = prompt[:-1]
    if not prompt or not isinstance(prompt, str | list):
        raise ValueError("has no prompt or messages")
    length = next((fields[key] for key in _LENGTH_KEYS if fields.get(key) is not None), None)
    if length is None:
        return {"prompt": prompt}
    if not str(length).removesuffix(".0").isdecimal() or not float(length):
        raise ValueError("has an output length that is no whole number above 0")
    return {"prompt": prompt, "output_tokens": int(float(length))}
