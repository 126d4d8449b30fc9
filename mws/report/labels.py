"""Names and numbers as the page and the figures print them."""

import textwrap
from collections.abc import Sequence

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


def listed_targets(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 5 else f"{len(names)} targets"


def format_findings(findings: Sequence[str]) -> list[str]:
    """Returns lines for a terminal, and a blank one after any."""
    indent = {"initial_indent": "Finding".ljust(12), "subsequent_indent": " " * 12}
    lines = [textwrap.fill(finding, 100, **indent, break_on_hyphens=False) for finding in findings]  # type: ignore[arg-type]
    return lines + [""] * bool(lines)
