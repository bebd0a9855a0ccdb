groups:
  - name: playmesh
    rules:
      - record: run:playmesh_selfplay_games:per_minute
        expr: 60 * sum by (run) (rate(playmesh_selfplay_games_total[5m]))
      - record: run:playmesh_inference_rows:rate5m
        expr: sum by (run) (rate(playmesh_inference_batch_size_sum[5m]))
      - record: run:playmesh_inference_batch_size:mean5m
        expr: run:playmesh_inference_rows:rate5m / sum by (run) (rate(playmesh_inference_batch_size_count[5m]))
      - record: run:playmesh_inference_request_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (run, le) (rate(playmesh_inference_request_seconds_bucket[5m])))
      - record: run:playmesh_inference_busy:ratio5m
        expr: sum by (run) (rate(playmesh_inference_busy_seconds_total[5m])) / sum by (run) (playmesh_inference_threads)
      - record: run:playmesh_selfplay_held:ratio5m
        expr: >-
          sum by (run) (rate(playmesh_selfplay_wait_seconds_total[5m]))
          / sum by (run) (playmesh_processes{service="selfplay"} > 0)
      - record: run:playmesh_selfplay_busy:ratio5m
        expr: >-
          sum by (run) (rate(playmesh_cpu_seconds_total{service="selfplay"}[5m]))
          / sum by (run) (playmesh_processes{service="selfplay"} > 0)
      - record: run:playmesh_cores_busy:ratio5m
        expr: sum by (run) (rate(playmesh_cpu_seconds_total[5m])) / max by (run) (playmesh_cores)
      - record: run:playmesh_arena_rating:lower
        expr: max by (run) (playmesh_arena_rating - playmesh_arena_rating_ci95)

      - alert: PlaymeshServiceDown
        expr: playmesh_processes == 0 or up{job="playmesh"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The {{ or $labels.service "exporter" }} service is down. The logs in the run directory say why.'
      - alert: PlaymeshSelfplayStalled
        expr: run:playmesh_selfplay_games:per_minute == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No game has finished for 10 minutes. See playmesh status.
      - alert: PlaymeshBatchesSmall
        expr: run:playmesh_inference_batch_size:mean5m < 32 and run:playmesh_selfplay_games:per_minute > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Model calls average under 32 rows. Raise selfplay.games, or run playmesh tune.
      # A small network leaves its device idle while the search or the trainer works, and that is healthy.
      - alert: PlaymeshDeviceIdle
        expr: >-
          (avg_over_time(playmesh_gpu_utilization_ratio[5m]) < 0.2 and on (run, device) playmesh_device{service="inference"}
          or run:playmesh_inference_busy:ratio5m < 0.1)
          and on (run) run:playmesh_selfplay_busy:ratio5m < 0.5
          and on (run) run:playmesh_cores_busy:ratio5m < 0.5
          and on (run) run:playmesh_selfplay_held:ratio5m < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The inference device and self-play are both mostly idle. playmesh status names the bottleneck.
      - alert: PlaymeshOnCpuUnexpectedly
        expr: playmesh_device{device="cpu", reason="gpu_failed"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} service is on the CPU, since its GPU failed. Run playmesh doctor."
      - alert: PlaymeshModelStale
        expr: playmesh_model_age_seconds > 900 and on (run) playmesh_trainer_window_positions > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The version being served is over 15 minutes old, though training is on.
      - alert: PlaymeshModelRefused
        expr: increase(playmesh_model_loads_total{result="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The inference service refused a version. Its log says why.
      - alert: PlaymeshTrainerBehind
        expr: run:playmesh_selfplay_held:ratio5m > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Self-play mostly waits for the trainer. Give it a GPU or more cores, or lower trainer.replay_ratio.
      - alert: PlaymeshStrengthFalling
        expr: >-
          max_over_time(run:playmesh_arena_rating:lower[12h])
          - max by (run) (playmesh_arena_rating + playmesh_arena_rating_ci95) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The rating is below its best of the last 12 hours, by more than both intervals.
      - alert: PlaymeshStrengthCollapsed
        expr: max by (run) (playmesh_arena_collapsed) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The newest version is far weaker than an earlier one. playmesh status says how to go back.
      - alert: PlaymeshDiskLow
        expr: playmesh_disk_free_bytes < 2e9 or predict_linear(playmesh_disk_free_bytes[1h], 6 * 3600) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The run's disk has under 2 GB free, or will be full in 6 hours. Make room, or set store.max_gb.
