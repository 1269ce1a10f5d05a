"""Choices that the commands and the functions both offer. It imports nothing slow."""

from typing import Literal

Format = Literal["html", "json", "csv", "markdown", "text"]
RuntimeChoice = Literal["auto", "docker", "process"]
