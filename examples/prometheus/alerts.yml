# Name this file under `rule_files` in prometheus.yml.
groups:
  - name: gpus
    rules:
      - alert: GpuDown
        expr: ur_gpu_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} does not answer: run urinfo doctor there"

      # A GPU that was already gone when the exporter started has no ur_gpu_up.
      - alert: GpuMissing
        expr: |
          count by (instance) (count by (instance, card) (ur_gpu_info))
            < count by (instance) (count by (instance, card) (ur_gpu_info offset 1d))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has fewer cards than a day ago"

      - alert: GpuUncorrectedErrors
        expr: ur_gpu_uncorrected_errors_total > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has uncorrected memory errors"

      # A power cap is normal under load, and is left out.
      - alert: GpuSlowedDown
        expr: ur_gpu_throttled{reason=~"thermal_limit|psu_alert"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is slowed by {{ $labels.reason }}"

      - alert: GpuHeldButIdle
        expr: ur_gpu_job_memory_bytes > 0 and on (instance, gpu) ur_gpu_utilization_ratio < 0.05
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.slurm_job }} leaves GPU {{ $labels.gpu }} of {{ $labels.instance }} idle"
