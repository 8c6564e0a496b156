"""Stripe counts in each currency's smallest unit."""

from earmark._values.amounts import ONE, Units

_WHOLE = "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF UGX VND VUV XAF XOF XPF"
_THOUSANDTHS = "BHD JOD KWD OMR TND"
_MINOR = dict.fromkeys(_WHOLE.split(), ONE) | dict.fromkeys(_THOUSANDTHS.split(), ONE // 1000)


def minor_unit(currency: str) -> Units:
    return _MINOR.get(currency.upper(), ONE // 100)
