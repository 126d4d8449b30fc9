"""Lets `python -m mws` stand in for the `mws` command."""

from mws.cli.main import console

raise SystemExit(console())
