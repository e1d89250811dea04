"""When two names, labels or findings count as the same."""

import unicodedata
from functools import lru_cache

# Folded. "none" is absent on purpose: it is an inspection finding, not a gap.
MISSING_WORDS = frozenset(
    {
        *("", "-", "--", "---", "----", "?", "???", "***", "—", "–"),
        *("na", "n/a", "n.a.", "nan", "-nan", "null", "<null>", "(null)", "\\n", "missing"),
        *("#n/a", "#value!", "#div/0!", "#num!", "#ref!", "#null!", "#name?", "#nv"),
        *("bad", "bad input", "bad quality", "invalid", "no data", "nodata"),
        *("i/o timeout", "comm fail", "calc failed", "pt created", "scan off", "intf shut"),
        *("无效", "坏值", "无数据", "缺失"),
    }
)


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """`text` without differences of letter case, spacing or character width."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
