"""Reads providers' bills into exact totals. It needs the extra: pip install 'earmark[bills]'."""

from earmark.adapters.bills._delivery import read_bills
from earmark.adapters.bills._mapping import read_mapping
from earmark.adapters.bills._options import BillOptions, Columns, Rule
from earmark.adapters.bills._results import Bill, Span, Total

__all__ = ["Bill", "BillOptions", "Columns", "Rule", "Span", "Total", "read_bills", "read_mapping"]
