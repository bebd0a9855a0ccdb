"""Trains for a minute, and logs to TensorBoard. It needs `pip install tensorboard`.

python log_to_tensorboard.py [SECONDS]; tensorboard --logdir runs
"""

import sys

from torch.utils.tensorboard import SummaryWriter

from playmesh.api import train

if __name__ == "__main__":
    with SummaryWriter("runs/tensorboard") as writer:

        def log(figures):
            for name, value in figures.items():
                writer.add_scalar(name, value, figures["games"])

        train("connect_four", seconds=float(sys.argv[1]) if sys.argv[1:] else 60, on_progress=log)
