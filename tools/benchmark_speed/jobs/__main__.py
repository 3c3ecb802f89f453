"""Run `MODULE.FUNCTION` with keyword arguments in JSON, and print its metrics in JSON."""

import importlib
import json
import sys

module, _, function = sys.argv[1].partition(".")
job = getattr(importlib.import_module(f"{__package__}.{module}"), function)
print(json.dumps(job(**json.loads(sys.argv[2]))))
