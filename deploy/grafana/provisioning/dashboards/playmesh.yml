apiVersion: 1
providers:
  - name: playmesh
    type: file
    options:
      path: /etc/grafana/dashboards
