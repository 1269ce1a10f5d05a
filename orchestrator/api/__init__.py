"""The functions behind the commands. `orchestrator` exports them."""
