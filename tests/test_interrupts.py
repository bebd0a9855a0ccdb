"""Ctrl-C arrives as KeyboardInterrupt, whatever compiled code is doing."""

import subprocess
import sys

KERNEL = """
import signal, sys
import numpy as np
from playmesh import jit

@jit.kernel
def pair(size):
    return np.arange(size).cumsum(), np.zeros(size)
"""

WHILE_IT_RUNS = """
pair(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
caught = 0
for _ in range(50):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while True:
            pair(100_000)
    except KeyboardInterrupt:
        caught += 1
print(caught)
"""

WHILE_IT_COMPILES = """
def strike(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_raw_object_cache_notify":  # LLVM's call back
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

sys.setprofile(strike)
try:
    pair(1)
except KeyboardInterrupt:
    print("interrupted")
print(pair(4)[0][-1])
"""


def said(script):
    done = subprocess.run([sys.executable, "-c", KERNEL + script], capture_output=True, text=True, timeout=60)
    return (done.stdout + done.stderr).split()


def test_ctrl_c_in_a_kernel_that_returns_arrays():
    assert said(WHILE_IT_RUNS) == ["50"]


def test_ctrl_c_while_a_kernel_compiles_is_not_lost():
    assert said(WHILE_IT_COMPILES) == ["interrupted", "6"]
