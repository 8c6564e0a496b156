"""The rules: functions of a command and a transaction, with no I/O of their own."""
