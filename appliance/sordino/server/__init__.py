"""Connects Sordino to other programs: the API and dashboard, MCP, A2A, forges and telemetry."""
