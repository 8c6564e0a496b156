"""Metered holds and reapers, as the client offers them."""
