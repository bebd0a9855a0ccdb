"""A model's config.pbtxt, as written for Triton."""

import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

from google.protobuf import text_format

from playmesh.backends.errors import ModelError

NAME = "config.pbtxt"
MAX_BYTES = 2**20
OPENING, CLOSING = ("{", "[", "<"), ("}", "]", ">")


class VersionPolicy(NamedTuple):
    specific: frozenset[int] | None = None  # the only versions to serve
    latest: int = 0  # how many of the highest a caller may name; 0 is all


class TritonConfig(NamedTuple):
    max_batch_size: int | None = None  # 0 is one request a call
    unused: tuple[str, ...] = ()  # its other fields
    policy: VersionPolicy = VersionPolicy()


def read(folder: Path) -> TritonConfig:
    try:
        with (folder / NAME).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is over the limit of 1 MiB")
        return _fields(data)
    except FileNotFoundError:
        return TritonConfig()
    except (OSError, ValueError, text_format.ParseError) as error:
        raise ModelError(f"its {NAME} cannot be read: {error!s:.200}") from None


def policy(folder: Path) -> VersionPolicy:
    try:
        return read(folder).policy
    except ModelError:  # which refuses every version
        return VersionPolicy()


@functools.lru_cache(maxsize=32)
def _fields(data: bytes) -> TritonConfig:
    """protobuf skips the fields that it does not know without naming them."""
    tokens = text_format.Tokenizer(data.decode(json.detect_encoding(data)).splitlines())
    size, depth, field, fields = None, 0, list[str](), dict[str, list[str]]()
    while not tokens.AtEnd() and depth >= 0:
        token = tokens.token
        tokens.NextToken()
        depth += (token in OPENING) - (token in CLOSING)
        if not depth and token == "max_batch_size":
            if not tokens.TryConsume(":") or (size := tokens.ConsumeInteger()) < 0:
                raise ValueError("write max_batch_size: N, with a whole number, 0 or more")
        elif not depth and token.isidentifier() and tokens.token in (":", *OPENING):
            field = fields[token] = []
        elif depth and token not in (":", ",", ";", *OPENING, *CLOSING):
            field.append(token)
    if depth:
        raise ValueError("its brackets do not match")
    chosen = _policy(" ".join(fields.pop("version_policy", [])))
    return TritonConfig(size, tuple(fields), chosen)


def _policy(words: str) -> VersionPolicy:
    if words in ("", "all"):
        return VersionPolicy()
    if found := re.fullmatch("latest num_versions ([1-9][0-9]{0,17})", words):
        return VersionPolicy(latest=int(found[1]))
    if re.fullmatch("specific( versions( [0-9]{1,18})+)+", words):
        return VersionPolicy(specific=frozenset(map(int, re.findall("[0-9]+", words))))
    raise ValueError(
        "write version_policy { specific { versions: [1, 3] } }, { latest { num_versions: 2 } } or { all {} }"
    )
