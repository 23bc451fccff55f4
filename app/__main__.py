import sys
from importlib import metadata

try:
    metadata.distribution("wastewatch")
except metadata.PackageNotFoundError:
    sys.exit(
        "Only the wastewatch client is installed here, and it has no commands. "
        "For those, run `pip install .` in a clone of wastewatch, in an environment of its own."
    )
else:
    from wastewatch.cli.main import main

    main()
