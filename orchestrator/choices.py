"""Choices that the commands and the functions both offer. It imports nothing slow."""

from typing import Literal

Format = Literal["html", "json", "csv", "markdown", "text"]
RuntimeName = Literal["docker", "apptainer", "process"]
RuntimeChoice = Literal["auto", RuntimeName]
