# Add these two entries to your own configuration. docs/monitoring.md has the steps.
rule_files:
  - dlock-alerts.yml

scrape_configs:
  # The alert DlockNoMetrics depends on this name.
  - job_name: dlock
    static_configs:
      # One exporter for each server, replicas too.
      - targets: ["127.0.0.1:9121"]
    # The exporter reports every field as redis_script_values{key="FIELD"}.
    metric_relabel_configs:
      - source_labels: [__name__, key]
        regex: redis_script_values;(dlock_.+)
        target_label: __name__
      # histogram_quantile needs one name for all buckets, with the bound in the label le.
      - source_labels: [__name__]
        regex: dlock_.+_le_(\d+)
        target_label: le
      - source_labels: [__name__]
        regex: dlock_.+_le_inf
        target_label: le
        replacement: +Inf
      - source_labels: [__name__]
        regex: (dlock_.+)_le_.+
        target_label: __name__
        replacement: ${1}_bucket
      # Other metrics of the exporter need their label key, so labeldrop would be too wide.
      - source_labels: [__name__]
        regex: dlock_.+
        target_label: key
        replacement: ""
