"""The functions behind the commands. `orchestrator` exports the public ones."""
