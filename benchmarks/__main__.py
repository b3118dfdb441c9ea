"""Run benchmarks on one core: ``python -m benchmarks [NAME ...]``, or all with no name.

Each is a module here with a ``main()`` that prints Markdown tables.
"""

import os
import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ONE_THREAD

available = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name not in ("__main__", "harness")
]
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"There is no benchmark {min(unknown)!r}. Choose from: {', '.join(available)}.")
for name in sys.argv[1:] or available:
    code = f"from benchmarks.{name} import main; main()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | ONE_THREAD, check=True)
