"""The entry point: sets up the process, and turns expected failures into one line and an exit status."""

import os
import signal
import sys

from playmesh.errors import PlaymeshError


def main() -> None:
    # These are read at import. playmesh divides the cores itself, and says for itself what went wrong.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        from playmesh.cli import app

        app(prog_name="playmesh")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except PlaymeshError as error:
        print(f"playmesh: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"playmesh: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
