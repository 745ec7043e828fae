"""The servers: MCP for agents, and a page and a dashboard for people. They act through `api`."""
