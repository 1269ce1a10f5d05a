"""Recognises credentials: by a variable's name, and inside URLs."""

import re
from collections.abc import Callable

# Words that mark a name wherever they stand in it. PGPASSWORD has no underscore.
_ALWAYS = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|APIKEY|AUTHORIZATION)S?\b")
_UNLESS_A_NUMBER = re.compile(
    r"TOKEN\b|\b(API|ACCESS|PRIVATE|LICENSE) KEY\b"
    r"|\b(AUTH|COOKIE|SIG|SIGNATURE)$|\w (PASS|PWD|PAT)$"
)
# Names of things that are about a credential, and a model's own uses of the same words.
_NEVER = re.compile(
    r"\b(PATH|FILE|DIR|SOCK|URL|ENDPOINT|NAME|TYPE|MODE|LEN|LENGTH|COUNT|SIZE|LIMIT|IDS)$"
    r"|\b(PAD|BOS|EOS|UNK|SEP|CLS|MASK|START|END|STOP|PER) TOKEN\b|\bTOKEN (MIXER|MIXING|POOLING)"
    r"|\b(FORWARD|BACKWARD|FIRST|SECOND|SINGLE) PASS$"
)
_SETTING = re.compile(r"true|false|yes|no|on|off|none|null|auto|[01]?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d{0,9}(\.\d+)?")
# `SORT_KEY: name` is no credential, and `OPENAI_KEY: sk-…` is.
MIN_KEY_LENGTH = 12

# A password may hold a bare @ or /. A user with no password is a token, as in https://TOKEN@host.
_USERINFO = re.compile(
    r"""(://[^\s:/@'"]*:)([^\s/]+|(?!\d+[/?#])[^\s@'"]+)(?=@)|(https?://)([^\s:/@'"]+)(?=@)"""
)
_QUERY = re.compile(r"""(?<=[?&])([\w.-]+=)([^\s&#'"\\]+)""")


def is_credential(name: str, value: str) -> bool:
    """Such as HF_TOKEN, but not TOKENIZERS_PARALLELISM, HF_TOKEN_PATH or `pad_token`."""
    words = " ".join(re.findall(r"[A-Z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()))
    if _SETTING.fullmatch(value) or _NEVER.search(words):
        return False
    if _ALWAYS.search(words):
        return True
    if _NUMBER.fullmatch(value):
        return False
    is_a_key = words.endswith(" KEY") and len(value) >= MIN_KEY_LENGTH
    return is_a_key or bool(_UNLESS_A_NUMBER.search(words))


def replace_in_urls(text: str, replace: Callable[[str], str]) -> str:
    """Replaces each password, and each query parameter whose name marks it as a credential."""

    def in_userinfo(match: re.Match[str]) -> str:
        return (match[1] or match[3]) + replace(match[2] or match[4])

    def in_query(match: re.Match[str]) -> str:
        return match[1] + replace(match[2]) if is_credential(match[1], match[2]) else match[0]

    if "://" not in text:
        return text
    return _QUERY.sub(in_query, _USERINFO.sub(in_userinfo, text))


def found_in_urls(text: str) -> list[str]:
    found: list[str] = []

    def note(credential: str) -> str:
        found.append(credential)
        return ""

    replace_in_urls(text, note)
    return found
