"""Reads, each answered from one snapshot of the ledger."""
