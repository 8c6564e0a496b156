"""Words for people, shared by the command line, the dashboard and alerts."""
