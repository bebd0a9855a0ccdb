"""A GTP engine that goes wrong when it is asked for a move, in the way that its argument names."""

import os
import sys
import time

how = sys.argv[1]
for line in sys.stdin:
    if not line.startswith("genmove"):
        print("? not today\n" if how == "refuses" and line.startswith("play") else "=\r\n\r", flush=True)
    elif how == "crashes":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    elif how == "hangs":
        time.sleep(100)
    elif how == "babbles":
        print("thinking\n" * 2000, flush=True)
    else:
        print(f"= {'resign' if how == 'resigns' else 'D4'}\n", flush=True)
