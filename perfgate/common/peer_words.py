"""The words by which a benchmark says that a line times another library."""

from __future__ import annotations

import re
from collections.abc import Set

_OF_PEERS = re.compile(
    r"(py)?torch|aten|eager|native|naive|ref|reference|base|baseline|huggingface|hf|cublas(lt)?|cudnn|rocblas|numpy|np"
    r"|scipy|sdpa|inductor|torchcompile|apex|deepspeed|xformers|vllm|sglang|flashinfer"
    r"|pandas|polars|bottleneck|numexpr|sklearn|stdlib|builtin"
)
_OF_ONES_OWN = frozenset({"triton", "tilelang", "our", "ours", "custom"})


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))


def names_a_peer(line: str, own_words: Set[str]) -> bool:
    """`own_words` are those of the project's packages."""
    return any(map(_OF_PEERS.fullmatch, words_in(line))) and not names_ones_own(line, own_words)


def names_ones_own(line: str, own_words: Set[str]) -> bool:
    return not words_in(line).isdisjoint(own_words | _OF_ONES_OWN)
