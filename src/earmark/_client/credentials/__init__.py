"""Providers' keys in the hands of agents, and of those who look after them."""
