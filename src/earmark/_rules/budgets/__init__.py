"""Envelopes, holds and delegations."""
