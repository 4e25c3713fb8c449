"""A step that tells whoever logs in that the machine is a node, and of which cluster.

It uses no SDK: only the bindings that componentize-py makes from the WIT.
"""

import json

import wit_world
from wit_world.imports import host

FILE = "/etc/motd.d/50-node"
DETECT = "systemd-detect-virt"

DESCRIPTION = {
    "name": "motd",
    "version": "0.1.0",
    "role": "step",
    "summary": "Tells whoever logs in that the machine is a node",
    "capabilities": {"query": [DETECT], "write": [FILE]},
    "settingsSchema": {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "contact": {
                "description": "Whom to ask before changing the machine.",
                "type": "string",
                "pattern": "^[ -~]+$",
            },
        },
    },
}


def platform() -> str:
    """What the machine runs on, such as `kvm`."""
    command = host.Command(argv=[DETECT], env=[], stdin=b"", timeout_seconds=0)
    [answer] = host.query([command])
    return answer.stdout.decode().strip() if answer.status == 0 else "bare metal"


class WitWorld(wit_world.WitWorld):
    """The exports of the world `plugin`."""

    def describe(self) -> str:
        return json.dumps(DESCRIPTION)

    def resolve(self, context: str) -> str:
        return "{}"

    def check(self, context: str) -> list[host.Problem]:
        return []

    def apply(self, context: str, out: host.Changes) -> None:
        given = json.loads(context)
        request, settings = given["request"], given["settings"]
        name, cluster = request["host"]["name"], request["cluster"]["name"]
        lines = [f"{name} is a node of the cluster {cluster}, on {platform()}."]
        if "contact" in settings:
            lines.append(f"Ask {settings['contact']} before you change it.")
        text = "".join(f"{line}\n" for line in lines)
        out.write(FILE, text.encode(), mode=0o644, sensitive=False)

    def upgrade(self, context: str, previous: str, out: host.Changes) -> None:
        self.apply(context, out)

    def reset(self, context: str, out: host.Changes) -> None:
        """The ledger knows of the file, so nothing is left to clear away."""
