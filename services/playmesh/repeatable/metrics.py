"""One process's metrics, under the names that the three services which it stands for would use."""

from playmesh.inference.metrics import InferenceMetrics
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.trainer.metrics import TrainerMetrics


class TurnMetrics(TrainerMetrics):
    def __init__(self) -> None:
        super().__init__()
        self.play, self.model = play, model = SelfplayMetrics(), InferenceMetrics()
        for metric in (play.games, play.moves, play.stalled, model.batch_size, model.version):
            self.registry.register(metric)
        self.repeatable.set(1)
