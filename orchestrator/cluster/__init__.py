"""The only importer of Ray: connecting, the actors, and the driver's loop."""
