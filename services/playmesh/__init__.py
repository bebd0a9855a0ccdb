"""Self-play training for game-playing networks on one workstation.

The public interface is the `playmesh` command, the gRPC API, `playmesh_client` and `playmesh.api`.
Every other module in this package is private.
"""

__version__ = "0.3.0"
