"""An OpenAI-compatible server whose delays are known, and which can misbehave in each known way."""

import argparse
import asyncio
import itertools
import json
import os
import sys
import time

parser = argparse.ArgumentParser()
for name, default in {
    **{"port": 0, "host": "127.0.0.1", "ttft": 0.2, "tpot": 0.02, "ready-after": 0.0},
    # It works on this many requests at once, and the rest wait.
    "slots": 10**6,
    # Each token takes this much longer for each request that is in work.
    "tpot-each": 0.0,
    **{"tokens-per-chunk": 1, "stop-after": 10**9, "max-prompt": 10**9, "tokens-per-word": 1},
    **{"error-every": 0, "cut-every": 0, "stall-every": 0, "fail-midway-every": 0},
    **{"cached": 0.0, "die-after": 0, "api-key": "", "log": "", "say": ""},
}.items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
for name in ("empty-first", "reasoning", "chat-only", "strict", "no-usage", "ids-only"):
    parser.add_argument(f"--{name}", action="store_true")
options = parser.parse_args()
numbers, started, at_work = itertools.count(1), time.monotonic(), set()
STREAM = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(fields):
    data = b"data: %s\n\n" % (json.dumps(fields).encode() if fields else b"[DONE]")
    return b"%x\r\n%s\r\n" % (len(data), data)


def chunk(is_chat, text, reason=None):
    choice = {"index": 0, "finish_reason": reason}
    if is_chat:
        channel = "reasoning_content" if options.reasoning else "content"
        choice["delta"] = {"role": "assistant", channel: text}
    else:
        choice |= (
            {"text": "", "token_ids": [1] if text else []} if options.ids_only else {"text": text}
        )
    return event(
        {
            "id": "x",
            "object": "text_completion",
            "model": "mock",
            "choices": [choice],
            "usage": None,
        }
    )


def answer(writer, status, body):
    data = json.dumps(body).encode()
    head = b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
    writer.write(head % (status, len(data)) + data)


def refusal(head, path, body):
    if time.monotonic() - started < options.ready_after:
        return 503
    if options.api_key and f"Bearer {options.api_key}".encode() not in head:
        return 401
    if options.chat_only and path == "/v1/completions":
        return 404
    if options.strict and ("ignore_eos" in body or isinstance(body.get("prompt"), list)):
        return 422
    return None


async def generate(writer, body, is_chat, number):
    def is_nth(every):
        return every and not number % every

    prompt = body["messages"][-1]["content"] if is_chat else body["prompt"]
    if isinstance(prompt, list) and isinstance(prompt[0], dict):
        prompt = prompt[0]["text"]
    read = (
        len(prompt)
        if isinstance(prompt, list)
        else 5 + options.tokens_per_word * len(prompt.split())
    )
    wanted = min(body.get("max_tokens") or body["max_completion_tokens"], options.stop_after)
    if options.strict and "generation_config" not in body:
        wanted = min(wanted, 3)
    if is_nth(options.error_every):
        return answer(writer, 500, {"error": "it broke"})
    writer.write(STREAM + (chunk(is_chat, "") if options.empty_first else b""))
    token, loop = chunk(is_chat, " word"), asyncio.get_running_loop()
    async with slots:
        at_work.add(number)
        due = loop.time() + options.ttft
        for index in range(wanted):
            if not index % options.tokens_per_chunk or index == wanted - 1:
                await asyncio.sleep(due - loop.time())
                if writer.is_closing():
                    return None
                writer.write(token)
            due += options.tpot + options.tpot_each * len(at_work)
            if index == wanted // 2 and is_nth(options.cut_every):
                return writer.transport.abort()
            if index == wanted // 2 and is_nth(options.fail_midway_every):
                return writer.write(
                    event({"error": {"message": "it broke"}}) + event(None) + b"0\r\n\r\n"
                )
            if index == wanted // 2 and is_nth(options.stall_every):
                await asyncio.sleep(3600)
    usage = {"prompt_tokens": min(read, options.max_prompt), "completion_tokens": wanted}
    usage["prompt_tokens_details"] = {"cached_tokens": int(options.cached * read)}
    end = b"" if options.no_usage else event({"choices": [], "usage": usage})
    return writer.write(chunk(is_chat, "", "length") + end + event(None) + b"0\r\n\r\n")


async def serve(reader, writer):
    number = 0
    try:
        head = await reader.readuntil(b"\r\n\r\n")
        size = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        path, body = (
            head.split()[1].decode(),
            json.loads(await reader.readexactly(int(size or 0)) or "{}"),
        )
        if status := refusal(head, path, body):
            answer(writer, status, {"error": "no"})
        elif not body:
            answer(writer, 200, {"data": [{"id": "mock"}]})
        else:
            number = next(numbers)
            if number == options.die_after:
                print("RuntimeError: the engine has died", flush=True)
                os._exit(3)
            if options.log:
                with open(options.log, "a") as log:  # noqa: PTH123
                    print(json.dumps(body | {"at": time.monotonic()}), file=log)
            await generate(writer, body, "chat" in path, number)
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        at_work.discard(number)
        writer.close()


async def main():
    global slots
    slots = asyncio.Semaphore(options.slots)
    server = await asyncio.start_server(serve, options.host, options.port, backlog=8192)
    print(
        json.dumps(
            {"cpus": sorted(os.sched_getaffinity(0)), "quiet": os.environ.get("DO_NOT_TRACK")}
        )
    )
    await server.serve_forever()


if options.say:
    sys.exit(options.say)
asyncio.run(main())
