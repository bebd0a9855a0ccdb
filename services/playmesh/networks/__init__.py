"""The torch networks. Each maps uint8 rows to policy logits and a value per seat, the mover's first."""
