"""Starting mwpy's own code in a new interpreter."""

import sys
from pathlib import Path

# The child finds this very mwpy, installed or not, and no file in its working directory
# shadows a library.
_BOOTSTRAP = "import sys; sys.path.append({home!r}); import {module} as m; sys.exit(m.main())"


def python_command(module: str, *arguments: object) -> list[str]:
    """The command that runs a module's `main`."""
    program = _BOOTSTRAP.format(home=str(Path(__file__).parents[2]), module=module)
    return [sys.executable, "-P", "-u", "-c", program, *map(str, arguments)]
