rule_files:
  - dlock-alerts.yml

tests:
  - name: a server without the module, or an exporter that is down
    interval: 1m
    input_series:
      - series: up{job="dlock", instance="bad"}
        values: 1x10
      - series: up{job="dlock", instance="down"}
        values: 0x10
      - series: up{job="dlock", instance="good"}
        values: 1x10
      - series: dlock_holds{job="dlock", instance="good"}
        values: 0x10
    alert_rule_test:
      - {alertname: DlockNoMetrics, eval_time: 1m, exp_alerts: []}
      - alertname: DlockNoMetrics
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: critical}
            exp_annotations:
              summary: bad reports nothing about DLOCK.
              description: Check the server, the module, the exporter and its ACL user.
          - exp_labels: {job: dlock, instance: down, severity: critical}
            exp_annotations:
              summary: down reports nothing about DLOCK.
              description: Check the server, the module, the exporter and its ACL user.

  - name: a long grace, but not a normal one
    interval: 1m
    input_series:
      - series: dlock_grace_left_ms{job="dlock", instance="bad"}
        values: 600000-60000x9
      - series: dlock_grace_left_ms{job="dlock", instance="good"}
        values: 0 0 0 45000 0x6
    alert_rule_test:
      - {alertname: DlockLongGrace, eval_time: 1m, exp_alerts: []}
      - alertname: DlockLongGrace
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: critical}
            exp_annotations:
              summary: bad has granted no lock for 2 minutes.
              description: Run `dlock log` to see why the grace began.

  - name: a primary that may not promise, but not a replica or a short pause
    interval: 30s
    input_series:
      - series: dlock_may_promise{job="dlock", instance="bad"}
        values: 0x10
      - series: redis_instance_info{job="dlock", instance="bad", role="master"}
        values: 1x10
      - series: dlock_may_promise{job="dlock", instance="replica"}
        values: 0x10
      - series: redis_instance_info{job="dlock", instance="replica", role="slave"}
        values: 1x10
      - series: dlock_may_promise{job="dlock", instance="good"}
        values: 1 1 1 1 0 1x5
      - series: redis_instance_info{job="dlock", instance="good", role="master"}
        values: 1x10
    alert_rule_test:
      - {alertname: DlockMayNotPromise, eval_time: 0m, exp_alerts: []}
      - alertname: DlockMayNotPromise
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: critical}
            exp_annotations:
              summary: bad is a primary, but grants and renews no lock.
              description: Check that it can reach its replicas, and the Sentinels or the cluster.

  - name: time-outs that go on, but not one burst
    interval: 1m
    input_series:
      - series: dlock_confirmation_timeouts{job="dlock", instance="bad"}
        values: 0+5x10
      - series: dlock_confirmation_timeouts{job="dlock", instance="good"}
        values: 0 0 0 0 0 50x5
    alert_rule_test:
      - {alertname: DlockConfirmationsFail, eval_time: 5m, exp_alerts: []}
      - alertname: DlockConfirmationsFail
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: critical}
            exp_annotations:
              summary: The replicas or the disk of bad do not get holds in time.
              description: Run `dlock doctor`, and check the replicas and the disk.

  - name: a long wait, but not a standby that starts again
    interval: 1m
    input_series:
      - series: dlock_longest_wait_ms{job="dlock", instance="bad"}
        values: 0+60000x10
      - series: dlock_longest_wait_ms{job="dlock", instance="good"}
        values: 0+60000x4 0+60000x4
    alert_rule_test:
      - {alertname: DlockLongWait, eval_time: 5m, exp_alerts: []}
      - alertname: DlockLongWait
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: warning}
            exp_annotations:
              summary: A client of bad has waited for more than 5 minutes.
              description: Run `dlock status --waiting`.

  - name: a rise of dlock_deadlocks, but not a restart
    interval: 1m
    input_series:
      - series: dlock_deadlocks{job="dlock", instance="bad"}
        values: 3 3 4x15
      - series: dlock_deadlocks{job="dlock", instance="good"}
        values: 3 3 0x15
    alert_rule_test:
      - {alertname: DlockDeadlock, eval_time: 13m, exp_alerts: []}
      - alertname: DlockDeadlock
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: warning}
            exp_annotations:
              summary: bad refused a request that would have been a deadlock.
              description: Run `dlock log`.

  - name: a rise of dlock_expiries, but not a restart
    interval: 1m
    input_series:
      - series: dlock_expiries{job="dlock", instance="bad"}
        values: 3 3 4x15
      - series: dlock_expiries{job="dlock", instance="good"}
        values: 3 3 0x15
    alert_rule_test:
      - {alertname: DlockLeaseExpired, eval_time: 13m, exp_alerts: []}
      - alertname: DlockLeaseExpired
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: warning}
            exp_annotations:
              summary: A lease ran out on bad.
              description: Run `dlock log` to see whose lease it was.

  - name: a rise of dlock_overrides, but not a restart
    interval: 1m
    input_series:
      - series: dlock_overrides{job="dlock", instance="bad"}
        values: 3 3 4x15
      - series: dlock_overrides{job="dlock", instance="good"}
        values: 3 3 0x15
    alert_rule_test:
      - {alertname: DlockLockOverridden, eval_time: 13m, exp_alerts: []}
      - alertname: DlockLockOverridden
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: warning}
            exp_annotations:
              summary: A held lock was deleted, overwritten or evicted on bad.
              description: Run `dlock log` to see which lock it was.

  - name: an old hold on a primary, but not its copy on a replica
    interval: 1m
    input_series:
      - series: dlock_oldest_hold_ms{job="dlock", instance="bad"}
        values: 0+60000x70
      - series: dlock_oldest_hold_ms{job="dlock", instance="good"}
        values: 0+60000x70
      - series: redis_instance_info{job="dlock", instance="bad", role="master"}
        values: 1x70
      - series: redis_instance_info{job="dlock", instance="good", role="slave"}
        values: 1x70
    alert_rule_test:
      - {alertname: DlockOldHold, eval_time: 59m, exp_alerts: []}
      - alertname: DlockOldHold
        eval_time: 62m
        exp_alerts:
          - exp_labels: {job: dlock, instance: bad, severity: warning}
            exp_annotations:
              summary: A lock on bad has had one holder for more than an hour.
              description: Run `dlock status --oldest`.
