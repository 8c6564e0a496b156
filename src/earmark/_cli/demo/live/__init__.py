"""`earmark demo --serve`: a server, and a team of agents that keeps its dashboard busy."""

from earmark._cli.demo.live.show import serve_demo

__all__ = ["serve_demo"]
