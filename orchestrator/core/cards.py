"""Whether a name, as people write it, means a given card.

Price sheets, `--baseline` and `expect.name` all ask here.
"""

import re

# What people add to a card's name that NVML leaves out, by NVML's whole name.
_ALSO_CALLED = {
    "T4": "pcie 16gb",
    "A10": "pcie 24gb",
    "A30": "pcie 24gb",
    "A40": "pcie 48gb",
    "L4": "pcie 24gb",
    "L40": "pcie 48gb",
    "L40S": "pcie 48gb",
    "H100 80GB HBM3": "sxm",
    "H100 PCIe": "80gb",
    "H100 NVL": "pcie 94gb",
    "H200": "sxm 141gb",
    "H200 NVL": "pcie 141gb",
    "GH200 480GB": "96gb",
    "B200": "sxm 180gb 192gb",
    "GB200": "nvl 186gb 192gb",
}
# Spellings of one thing, each with the word that stands for it here.
_SPELLINGS = {
    r"\b(sxm|hgx|dgx)\d?\b|(?<=\d)sxm\d?\b": " sxm ",
    r"\bpci[- ]?e(xpress)?\b": " pcie ",
    r"\bnvl\d+\b": " nvl ",
    r"\b(\d+) ?g(i?b)?\b": r" \1gb ",
    r"\b(rtx|gtx)(?=a?\d)": r"\1 ",
    r"\b\d+ ?[x×](?= ?[a-z]+\d)": " ",
    r"\b(nvidia|tesla|geforce|gpus?|hbm\w*|tensor core)\b": " ",
}
_FORMS = {"sxm", "pcie", "nvl"}
# A card with one of these words is another product than the card without it.
_EDITIONS = {"ti", "super", "ada", "pro", "mig", "laptop"}
# A card shows less than it is sold with: ECC takes some, and makers count in both GB and GiB.
MEMORY_SHOWN = 0.9
# More than this in a name is a whole server's memory.
MAX_CARD_GB = 300


def words_of(name: str) -> set[str]:
    text = name.casefold().replace("_", " ")
    for pattern, word in _SPELLINGS.items():
        text = re.sub(pattern, word, text)
    return set(re.findall(r"[^\W_]+", text))


def is_called(written: str, device: str, gibibytes: float | None = None, traits: str = "") -> bool:
    """Whether every written word is true of the device, or is among its other `traits`.

    Whole words must match, so that an A10 is not an A100.
    """
    words = words_of(written)
    known = _words_for(device, gibibytes, words) | (words_of(traits) - _FORMS)
    return bool(words) and words <= known


def is_mentioned(written: str, device: str, gibibytes: float | None = None) -> bool:
    """Whether a longer text, such as a line of a quote, names the device and fits it."""
    words, name = words_of(written), words_of(device)
    known = _words_for(device, gibibytes, words)
    claims = words & (_FORMS | _EDITIONS) | {word for word in words if _gigabytes(word)}
    if not known & _FORMS:  # nothing says which it is
        claims -= {"pcie"}
    model = {word for word in name if re.search(r"\d", word) and not word.endswith("gb")}
    return (model or name) | (name & _EDITIONS) <= words and claims <= known


def _words_for(device: str, gibibytes: float | None, written: set[str]) -> set[str]:
    bare = device.removeprefix("NVIDIA ").removeprefix("Tesla ")  # old drivers leave it out
    words = words_of(f"{device} {_ALSO_CALLED.get(bare, '')}")
    for word in written if gibibytes else ():
        if MEMORY_SHOWN * _gigabytes(word) <= (gibibytes or 0) <= _gigabytes(word):
            words.add(word)
    return words


def _gigabytes(word: str) -> int:
    """Zero unless the word is a card's memory."""
    size = int(word[:-2]) if re.fullmatch(r"\d{1,3}gb", word) else 0
    return size if size <= MAX_CARD_GB else 0
