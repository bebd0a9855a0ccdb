"""Messages generated from protos/playmesh/v1 by `make protos`."""
