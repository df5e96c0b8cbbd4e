"""What `mqhost control` offers, for checking that a kit leaves none of it out."""

import json
import subprocess
from functools import cache

from tests.support.projects import ENVIRONMENT

# A kit's cluster is a throw-away one, so nothing in it needs `force`. `methods` is for checks like this one.
NOT_FOR_KITS = {"methods", "force"}


@cache
def offered(section):
    """The names of the parameters of each of the "methods" or "faults"."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "methods"})
    reply = subprocess.check_output(["mqhost", "control", "-n1"], input=request, env=ENVIRONMENT, text=True)
    return {
        name: {each["name"] for each in described["parameters"]} - NOT_FOR_KITS
        for name, described in json.loads(reply)["result"][section].items()
        if name not in NOT_FOR_KITS
    }


def missing(section, words_for):
    """`words_for(name)` is the set of names in the kit's code for that method or fault, or empty."""
    found = {name: words_for(name) for name in offered(section)}
    return {name for name in found if not found[name]} | {
        f"{name}({parameter})" for name in found for parameter in offered(section)[name] - found[name]
    }
