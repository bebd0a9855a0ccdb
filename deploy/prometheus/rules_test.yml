# promtool test rules rules_test.yml
# In each case, the run `bad` must raise the alert and the others must not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a service or the exporter is down
    interval: 1m
    input_series:
      - {series: 'playmesh_processes{run="bad", service="trainer"}', values: 1 0x5}
      - {series: 'playmesh_processes{run="restarted", service="trainer"}', values: 1 1 1 0 1}
      - {series: 'up{job="playmesh"}', values: 1 0x5}
      - {series: 'up{job="other"}', values: 0x6}
    alert_rule_test:
      - eval_time: 3m
        alertname: PlaymeshServiceDown
        exp_alerts:
          - exp_labels: {run: bad, service: trainer, severity: critical}
            exp_annotations: {summary: The trainer service is down. The logs in the run directory say why.}
          - exp_labels: {job: playmesh, severity: critical}
            exp_annotations: {summary: The exporter service is down. The logs in the run directory say why.}

  - name: self-play stalls
    interval: 1m
    input_series:
      - {series: 'playmesh_selfplay_games_total{run="bad"}', values: 0+100x5 500x20}
      - {series: 'playmesh_selfplay_games_total{run="good"}', values: 0+100x25}
    promql_expr_test:
      - expr: round(run:playmesh_selfplay_games:per_minute{run="good"})
        eval_time: 20m
        exp_samples: [{labels: '{run="good"}', value: 100}]
    alert_rule_test:
      - {eval_time: 12m, alertname: PlaymeshSelfplayStalled}
      - eval_time: 20m
        alertname: PlaymeshSelfplayStalled
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations: {summary: No game has finished for 10 minutes. See playmesh status.}

  - name: batches are small
    interval: 1m
    input_series:
      - {series: 'playmesh_inference_batch_size_sum{run="bad"}', values: 0+1200x20}
      - {series: 'playmesh_inference_batch_size_count{run="bad"}', values: 0+100x20}
      - {series: 'playmesh_selfplay_games_total{run="bad"}', values: 0+1x20}
      - {series: 'playmesh_inference_batch_size_sum{run="good"}', values: 0+25600x20}
      - {series: 'playmesh_inference_batch_size_count{run="good"}', values: 0+100x20}
      - {series: 'playmesh_selfplay_games_total{run="good"}', values: 0+1x20}
      - {series: 'playmesh_inference_batch_size_sum{run="only serving"}', values: 0+1x20}
      - {series: 'playmesh_inference_batch_size_count{run="only serving"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: PlaymeshBatchesSmall
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations: {summary: "Model calls average under 32 rows. Raise selfplay.games, or run playmesh tune."}

  - name: a device is idle
    interval: 1m
    input_series:
      - {series: 'playmesh_gpu_utilization_ratio{run="bad", device="cuda:1"}', values: 0x20}
      - {series: 'playmesh_gpu_utilization_ratio{run="bad", device="cuda:0"}', values: 0.05+0x20}
      - {series: 'playmesh_device{run="bad", service="inference", device="cuda:0"}', values: 1x20}
      - {series: 'playmesh_inference_busy_seconds_total{run="bad"}', values: 0+6x20}
      - {series: 'playmesh_inference_threads{run="bad"}', values: 2x20}
      - {series: 'playmesh_cpu_seconds_total{run="bad", service="selfplay"}', values: 0+6x20}
      - {series: 'playmesh_cpu_seconds_total{run="bad", service="trainer"}', values: 0+6x20}
      - {series: 'playmesh_processes{run="bad", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_cores{run="bad"}', values: 4x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="bad"}', values: 0+0x20}
      - {series: 'playmesh_gpu_utilization_ratio{run="large network", device="cuda:0"}', values: 0.9+0x20}
      - {series: 'playmesh_device{run="large network", service="inference", device="cuda:0"}', values: 1x20}
      - {series: 'playmesh_inference_busy_seconds_total{run="large network"}', values: 0+110x20}
      - {series: 'playmesh_inference_threads{run="large network"}', values: 2x20}
      - {series: 'playmesh_cpu_seconds_total{run="large network", service="selfplay"}', values: 0+6x20}
      - {series: 'playmesh_cpu_seconds_total{run="large network", service="trainer"}', values: 0+6x20}
      - {series: 'playmesh_processes{run="large network", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_cores{run="large network"}', values: 4x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="large network"}', values: 0+0x20}
      - {series: 'playmesh_gpu_utilization_ratio{run="small network", device="cuda:0"}', values: 0.05+0x20}
      - {series: 'playmesh_device{run="small network", service="inference", device="cuda:0"}', values: 1x20}
      - {series: 'playmesh_inference_busy_seconds_total{run="small network"}', values: 0+6x20}
      - {series: 'playmesh_inference_threads{run="small network"}', values: 2x20}
      - {series: 'playmesh_cpu_seconds_total{run="small network", service="selfplay"}', values: 0+55x20}
      - {series: 'playmesh_cpu_seconds_total{run="small network", service="trainer"}', values: 0+6x20}
      - {series: 'playmesh_processes{run="small network", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_cores{run="small network"}', values: 4x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="small network"}', values: 0+0x20}
      - {series: 'playmesh_gpu_utilization_ratio{run="busy cores", device="cuda:0"}', values: 0.05+0x20}
      - {series: 'playmesh_device{run="busy cores", service="inference", device="cuda:0"}', values: 1x20}
      - {series: 'playmesh_inference_busy_seconds_total{run="busy cores"}', values: 0+6x20}
      - {series: 'playmesh_inference_threads{run="busy cores"}', values: 2x20}
      - {series: 'playmesh_cpu_seconds_total{run="busy cores", service="selfplay"}', values: 0+20x20}
      - {series: 'playmesh_cpu_seconds_total{run="busy cores", service="trainer"}', values: 0+200x20}
      - {series: 'playmesh_processes{run="busy cores", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_cores{run="busy cores"}', values: 4x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="busy cores"}', values: 0+0x20}
      - {series: 'playmesh_gpu_utilization_ratio{run="held", device="cuda:0"}', values: 0.05+0x20}
      - {series: 'playmesh_device{run="held", service="inference", device="cuda:0"}', values: 1x20}
      - {series: 'playmesh_inference_busy_seconds_total{run="held"}', values: 0+6x20}
      - {series: 'playmesh_inference_threads{run="held"}', values: 2x20}
      - {series: 'playmesh_cpu_seconds_total{run="held", service="selfplay"}', values: 0+6x20}
      - {series: 'playmesh_cpu_seconds_total{run="held", service="trainer"}', values: 0+6x20}
      - {series: 'playmesh_processes{run="held", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_cores{run="held"}', values: 4x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="held"}', values: 0+40x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: PlaymeshDeviceIdle
        exp_alerts:
          - exp_labels: {run: bad, device: "cuda:0", severity: warning}
            exp_annotations: &idle {summary: The inference device and self-play are both mostly idle. playmesh status names the bottleneck.}
          - exp_labels: {run: bad, severity: warning}
            exp_annotations: *idle

  - name: a GPU failed
    interval: 1m
    input_series:
      - {series: 'playmesh_device{run="bad", service="inference", device="cpu", reason="gpu_failed"}', values: 1x5}
      - {series: 'playmesh_device{run="good", service="inference", device="cpu", reason="quicker"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: PlaymeshOnCpuUnexpectedly
        exp_alerts:
          - exp_labels: {run: bad, service: inference, device: cpu, reason: gpu_failed, severity: warning}
            exp_annotations: {summary: "The inference service is on the CPU, since its GPU failed. Run playmesh doctor."}

  - name: the model is stale, or refused
    interval: 1m
    input_series:
      - {series: 'playmesh_model_age_seconds{run="bad"}', values: 0+60x30}
      - {series: 'playmesh_trainer_window_positions{run="bad"}', values: 20000x30}
      - {series: 'playmesh_model_age_seconds{run="not training"}', values: 0+60x30}
      - {series: 'playmesh_trainer_window_positions{run="not training"}', values: 0x30}
      - {series: 'playmesh_model_loads_total{run="bad", result="refused"}', values: 0 0 1x28}
      - {series: 'playmesh_model_loads_total{run="good", result="loaded"}', values: 0+30x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PlaymeshModelStale}
      - eval_time: 20m
        alertname: PlaymeshModelStale
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations: {summary: "The version being served is over 15 minutes old, though training is on."}
      - eval_time: 5m
        alertname: PlaymeshModelRefused
        exp_alerts:
          - exp_labels: {run: bad, result: refused, severity: warning}
            exp_annotations: {summary: The inference service refused a version. Its log says why.}
      - {eval_time: 25m, alertname: PlaymeshModelRefused}

  - name: the trainer is behind
    interval: 1m
    input_series:
      - {series: 'playmesh_selfplay_wait_seconds_total{run="bad"}', values: 0+45x20}
      - {series: 'playmesh_processes{run="bad", service="selfplay"}', values: 1x20}
      - {series: 'playmesh_selfplay_wait_seconds_total{run="good"}', values: 0+45x20}
      - {series: 'playmesh_processes{run="good", service="selfplay"}', values: 8x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: PlaymeshTrainerBehind
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations:
              summary: Self-play mostly waits for the trainer. Give it a GPU or more cores, or lower trainer.replay_ratio.

  - name: strength falls by more than the noise
    interval: 1m
    input_series:
      - {series: 'playmesh_arena_rating{run="bad"}', values: 200x10 150x50}
      - {series: 'playmesh_arena_rating_ci95{run="bad"}', values: 10x60}
      - {series: 'playmesh_arena_rating{run="noisy"}', values: 200x10 185x50}
      - {series: 'playmesh_arena_rating_ci95{run="noisy"}', values: 10x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: PlaymeshStrengthFalling}
      - eval_time: 50m
        alertname: PlaymeshStrengthFalling
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations: {summary: "The rating is below its best of the last 12 hours, by more than both intervals."}

  - name: strength collapses, and stays so
    interval: 1m
    input_series:
      - {series: 'playmesh_arena_collapsed{run="bad"}', values: 0x4 1x10}
      - {series: 'playmesh_arena_collapsed{run="a dip"}', values: 0x4 1x2 0x7}
    alert_rule_test:
      - {eval_time: 7m, alertname: PlaymeshStrengthCollapsed}
      - eval_time: 12m
        alertname: PlaymeshStrengthCollapsed
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations:
              summary: The newest version is far weaker than an earlier one. playmesh status says how to go back.

  - name: the disk is low, or filling
    interval: 1m
    input_series:
      - {series: 'playmesh_disk_free_bytes{run="bad"}', values: 1e9x30}
      - {series: 'playmesh_disk_free_bytes{run="bad soon"}', values: 5e10-2e8x30}
      - {series: 'playmesh_disk_free_bytes{run="good"}', values: 5e10-1e7x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: PlaymeshDiskLow
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations: &disk
              summary: The run's disk has under 2 GB free, or will be full in 6 hours. Make room, or set store.max_gb.
          - exp_labels: {run: bad soon, severity: warning}
            exp_annotations: *disk
