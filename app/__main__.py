import sys
from importlib import metadata

# An installed distribution has METADATA. The egg-info that a build leaves in the current folder does not.
if any(found.read_text("METADATA") for found in metadata.distributions(name="wastewatch")):
    from wastewatch.cli.main import main

    main()
else:
    sys.exit(
        "Only the wastewatch client is installed here, and it has no commands. "
        "For those, run `pip install .` in a clone of wastewatch, in an environment of its own."
    )
