"""What a trial may see in either kind of container."""

import json
import os


def assert_isolated(log):
    """From the log of looks_around.py."""
    seen = json.loads(log.partition("SEEN ")[2].splitlines()[0])
    assert seen.pop("shared_mib") > 1000
    assert seen == {
        "uid": os.getuid(),
        "capabilities": 0,
        "no_new_privileges": "1",
        "networks": ["lo"],
        "read_only": [True, True],
    }
