"""The servers: MCP for agents, and a page for people. Both only call `api`."""
