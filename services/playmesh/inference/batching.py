"""Whether a model's rows may share a call with other callers' rows.

No trial can show that they may: a model can mix its rows for rare inputs alone. So someone must say so.
"""

from playmesh.backends import agreement
from playmesh.backends.errors import ModelError
from playmesh.backends.model import VARIES, Model
from playmesh.inference.triton_config import NAME, TritonConfig

ROWS = 4


def obstacle(name: str, model: Model, config: TritonConfig) -> str | None:
    """Why each request needs a call of its own, if it does. Raises ModelError if no call works."""
    unable = _inability(model)
    if config.max_batch_size == 0:
        return f"its {NAME} has max_batch_size 0"
    if unable or config.max_batch_size or model.is_a_games:
        return unable
    return (
        "nothing says that it treats each row by itself. If it does, "
        f"write `max_batch_size: 256` in {name}/{NAME} to have it batched"
    )


def _inability(model: Model) -> str | None:
    try:
        outputs = agreement.sample(model, ROWS).outputs
    except ModelError:
        if not any(VARIES in spec.shape[1:] for spec in model.inputs):
            agreement.sample(model, 1)
            return f"it takes 1 row, and fails on {ROWS}"
        outputs = []  # the made-up widths may not suit it
    for spec in model.inputs:
        if spec.shape[:1] != (VARIES,):
            return f"its batch size is fixed ({spec})"
    for spec, output in zip(model.outputs, outputs, strict=False):
        if output.shape[:1] != (ROWS,):
            return f"{spec.name} has shape {list(output.shape)} for {ROWS} rows"
    return None
