"""A module for each group of commands. A docstring here is the help that users read."""
