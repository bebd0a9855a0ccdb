"""Text files as people save them."""

import codecs


def encoding_of(start: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16, which is what Windows PowerShell writes."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
