inference: exec playmesh inference
selfplay: exec playmesh selfplay
trainer: exec playmesh trainer
arena: exec playmesh arena
agent: exec playmesh agent
exporter: exec playmesh exporter
