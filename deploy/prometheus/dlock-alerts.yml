# docs/monitoring.md explains these alerts. `promtool test rules dlock-alerts.test.yml` tests them.
groups:
  - name: dlock
    rules:
      - alert: DlockNoMetrics
        expr: up{job="dlock"} unless on (job, instance) dlock_holds
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} reports nothing about DLOCK."
          description: "Check the server, the module, the exporter and its ACL user."

      - alert: DlockLongGrace
        expr: dlock_grace_left_ms > 0
        # A normal grace of 45 seconds ends well before this.
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has granted no lock for 2 minutes."
          description: "Run `dlock log` to see why the grace began."

      - alert: DlockMayNotPromise
        expr: dlock_may_promise == 0 and on (job, instance) redis_instance_info{role="master"}
        # A restart or a failover causes some seconds of this.
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is a primary, but grants and renews no lock."
          description: "Check that it can reach its replicas, and the Sentinels or the cluster."

      - alert: DlockConfirmationsFail
        expr: increase(dlock_confirmation_timeouts[3m]) > 0
        # A failover causes a short burst, which must wake nobody.
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The replicas or the disk of {{ $labels.instance }} do not get holds in time."
          description: "Run `dlock doctor`, and check the replicas and the disk."

      - alert: DlockLongWait
        expr: dlock_longest_wait_ms > 5 * 60 * 1000
        labels:
          severity: warning
        annotations:
          summary: "A client of {{ $labels.instance }} has waited for more than 5 minutes."
          description: "Run `dlock status --waiting`."

      - alert: DlockOldHold
        expr: dlock_oldest_hold_ms > 60 * 60 * 1000 and on (job, instance) redis_instance_info{role="master"}
        labels:
          severity: warning
        annotations:
          summary: "A lock on {{ $labels.instance }} has had one holder for more than an hour."
          description: "Run `dlock status --oldest`."

      - alert: DlockDeadlock
        expr: increase(dlock_deadlocks[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused a request that would have been a deadlock."
          description: "Run `dlock log`."

      - alert: DlockLeaseExpired
        expr: increase(dlock_expiries[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A lease ran out on {{ $labels.instance }}."
          description: "Run `dlock log` to see whose lease it was."

      - alert: DlockLockOverridden
        expr: increase(dlock_overrides[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A held lock was deleted, overwritten or evicted on {{ $labels.instance }}."
          description: "Run `dlock log` to see which lock it was."
