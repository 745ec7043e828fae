"""Tools that describe the server itself."""

from importlib.metadata import version

from autoctx.api import catalogue, doctor
from autoctx.scenarios import spec_files
from autoctx.serve.mcp.desk import Desk, reads


class About(Desk):
    @reads
    def capabilities(self) -> object:
        """The version, the families of scenario, the tools, and the spending cap with what is left of it."""
        return {
            "version": version("autoctx"),
            "families": ["game", *spec_files.WRITABLE],
            "tools": self.offered,
            "cap": self.purse.caps,
            "left": self.purse.left(self.place),
        }

    @reads
    def skill_manifest(self) -> object:
        """What this server offers as a skill: its scenarios and tools."""
        scenarios = catalogue.names(self.db, self.place)
        return {
            "name": "autoctx",
            "version": version("autoctx"),
            "scenarios": scenarios,
            "mcp_tools": self.offered,
        }

    @reads
    def skill_runtime_health(self) -> object:
        """Check the database, the sandbox and each role's model. It makes no paid call."""
        found = doctor.diagnose(self.place)
        shown = ("provider", "model")  # an address may hold a key
        roles = {
            role: {k: v for k, v in one.parts.items() if k in shown} for role, one in found.roles.items()
        }
        return {"ok": found.ok, "roles": roles, "checks": found.checks}
