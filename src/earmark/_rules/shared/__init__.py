"""Effects, claims, records, rate limits and facts."""
