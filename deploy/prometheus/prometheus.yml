global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: playmesh
    static_configs:
      - targets: ["127.0.0.1:8002"]
