"""The entry point: sets up the process, and turns expected failures into one line and an exit status."""

import logging
import os
import signal
import sys

from playmesh import plugins
from playmesh.errors import PlaymeshError

log = logging.getLogger("playmesh")


def main() -> None:
    if os.name == "nt":
        sys.exit(
            "playmesh does not run on native Windows. Install it in WSL2, which can use your NVIDIA GPU: "
            "https://learn.microsoft.com/windows/wsl/install"
        )
    from playmesh.launch import heartbeat
    from playmesh.telemetry import logs

    # These are read at import. playmesh divides the cores itself, and says for itself what went wrong.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        from playmesh.cli.commands import app

        app(prog_name="playmesh")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (PlaymeshError, OSError, MemoryError) as error:
        cause = f"out of memory: {plugins.describe(error)}" if isinstance(error, MemoryError) else str(error)
        if logs.are_set_up():
            log.error("%s", cause)
        else:
            print(f"playmesh: {cause}", file=sys.stderr)
        heartbeat.report_failure(cause)
        sys.exit(getattr(error, "exit_code", 1))
    except Exception as error:
        if not logs.are_set_up():
            raise
        log.exception("stopped by an unexpected error")  # so that the run's log has it
        heartbeat.report_failure(plugins.describe(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
