"""Work on a whole ledger, beside running agents. It needs a direct connection."""
