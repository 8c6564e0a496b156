"""Tells charges from the other rows below a header: empty ones, summaries, the header again."""

import re

from earmark._bills.layouts import Layout

_LABEL = re.compile(
    r"\b((sub|grand)?tota(ls?|le|al)|sum|summe|gesamt(summe)?|合計|合计|итого)\b", re.IGNORECASE
)
_ADS_LABEL = re.compile(r"\s*total\s*(:|$)", re.IGNORECASE)
_DIGIT = re.compile(r"[0-9]")


def is_charge(cells: list[str], layout: Layout) -> bool:
    """Also true for a damaged row, which must be reported and not skipped."""
    is_dated = _DIGIT.search(_cell(cells, layout.date)) is not None
    if layout.name == "google-ads" and _is_ads_summary(cells, layout, is_dated):
        return False
    if is_dated:
        return True
    texts = [cell.strip().lstrip("\ufeff") for cell in cells]
    if not any(texts) or texts == layout.header.names:
        return False
    # Without a date column, "Total Fitness" may be a campaign. With a short row, a cut-off line.
    is_cut_off = layout.date is not None and layout.date >= len(cells) > 2
    return layout.date is None or is_cut_off or not any(map(_LABEL.search, texts))


def may_hide_summaries(text: str, layout: Layout) -> bool:
    """Whether a row that is no charge could lack the usual sign, a date cell without a date."""
    return layout.date is None or (layout.name == "google-ads" and "total:" in text.lower())


def _is_ads_summary(cells: list[str], layout: Layout, is_dated: bool) -> bool:
    """A report that is segmented by day has a date in its summaries too."""
    labels = [found for cell in cells if (found := _ADS_LABEL.match(cell))]
    if not any(label[1] or not is_dated for label in labels):
        return False
    facts = (_cell(cells, place) for place in layout.campaign_facts)
    return all(fact.strip() in ("", "--") or _ADS_LABEL.match(fact) for fact in facts)


def _cell(cells: list[str], place: int | None) -> str:
    return cells[place] if place is not None and place < len(cells) else ""
