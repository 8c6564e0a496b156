"""`earmark demo`: real processes play each story on a scratch ledger."""

from earmark._cli.demo.programme import run_demo

__all__ = ["run_demo"]
