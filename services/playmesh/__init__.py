"""Self-play training for game-playing networks on one workstation.

The public interface is the `playmesh` command, the gRPC API and the `playmesh_client` package.
Every module in this package is private.
"""
