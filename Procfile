inference: exec playmesh inference
selfplay: exec playmesh selfplay
trainer: exec playmesh trainer
arena: exec playmesh arena --restart
agent: exec playmesh agent --restart
exporter: exec playmesh exporter --restart
web: exec playmesh web --restart
