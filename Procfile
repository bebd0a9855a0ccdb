inference: exec playmesh inference
selfplay: exec playmesh selfplay
trainer: exec playmesh trainer
arena: exec playmesh arena
exporter: exec playmesh exporter
