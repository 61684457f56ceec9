# Prometheus rules. Every `serve` reports the whole pool, so replicas are merged with max, never summed.
groups:
  - name: millwright-pool
    rules:
      - alert: MillwrightUnreachable
        expr: absent(millwright_workers)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Millwright gives no metrics
          description: Either serve or Redis is down, or the scraper's token is wrong.
      - alert: MillwrightQueueStalled
        expr: max(millwright_queue_oldest_job_age_seconds) > 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Jobs have waited {{ $value | humanizeDuration }} for a worker
          description: "Run: millwright queue stats"
      - alert: MillwrightPollStalled
        expr: max(increase(millwright_passes_total{kind="Poll", outcome="waiting"}[10m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No poll has finished for 15 minutes
          description: No worker runs, or none can list the control cluster.
      - alert: MillwrightCensusStale
        expr: time() - max(millwright_census_timestamp_seconds) > 600 or max(increase(mcm_misc_scrape_failure_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gauges about machines are out of date or missing
          description: Alerts about the fleet cannot be trusted until the control cluster can be listed again.
      - alert: MillwrightPaused
        expr: max by (scope) (millwright_paused) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Work in {{ $labels.scope }} has been paused for an hour
          description: "Failed machines are not replaced. Run: millwright queue resume"
      - alert: MillwrightLosingLocks
        expr: max(increase(millwright_locks_lost_total[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Workers lose their locks in mid-pass
          description: A worker is starved of CPU, or its connection to Redis stalls.
      - alert: MillwrightTimersLate
        expr: histogram_quantile(0.9, sum by (le) (max without (instance, pod) (rate(millwright_timer_lateness_seconds_bucket[10m])))) > 120
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Timers fire {{ $value | humanizeDuration }} late
          description: Add workers, or start bounded runs more often.

  - name: millwright-fleet
    rules:
      - alert: MillwrightClusterOnHold
        expr: max by (namespace, reason) (millwright_cluster_held) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }} is on hold: {{ $labels.reason }}"
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightDeploymentShort
        expr: max by (namespace, name) (mcm_machine_deployment_info_spec_replicas - mcm_machine_deployment_status_available_replicas) > 0
        for: 45m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} lacks {{ $value }} machines"
          description: "Run: millwright why mcd/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: MillwrightCreatesFailing
        expr: max by (namespace) (millwright_machines{phase="CrashLoopBackOff"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The cloud refuses to create VMs for {{ $labels.namespace }}
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightNeedsAttention
        expr: max by (namespace, kind, reason) (millwright_objects_waiting{reason=~"drain-blocked|missing-class|unusable-class|missing-user-data|invalid|frozen|meltdown-gate"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} in {{ $labels.namespace }} is stuck: {{ $labels.reason }}"
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightPreservationEnding
        expr: max by (namespace, name) (millwright_machine_preserve_expiry_timestamp_seconds) - time() < 4 * 3600
        labels: { severity: info }
        annotations:
          summary: The preservation of {{ $labels.namespace }}/{{ $labels.name }} ends in {{ $value | humanizeDuration }}
          description: If it has failed, it is then deleted with its VM.
