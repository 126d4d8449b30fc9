"""Names and numbers as the page and the figures print them."""

_LONGEST_NAME = 34


def encodable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which no page or font can hold."""
    return text.encode("utf-8", "backslashreplace").decode()


def clipped(name: str) -> str:
    name = " ".join(encodable(str(name)).split())
    return name if len(name) <= _LONGEST_NAME else f"{name[:15]}…{name[16 - _LONGEST_NAME :]}"


def p_text(p: float) -> str:
    """Formats a p-value, so that 1 / 1001 reads 0.001."""
    return f"{p:.3f}" if p > 0.0009 else f"{p:.2g}"


def signed(value: float, style: str = ".3g") -> str:
    """Formats a number with a true minus sign, and none on what rounds to zero."""
    return format(value, f"z{style}").replace("-", "−")
