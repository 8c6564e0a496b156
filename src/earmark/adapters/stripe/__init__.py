"""Stripe Issuing for `earmark serve`: verifies its messages, and translates them for the ledger."""

__all__: list[str] = []
