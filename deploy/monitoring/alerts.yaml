# Prometheus rules. Every `serve` reports the whole pool, so replicas are merged with max, never summed.
# `npm run reasons` writes the lists of reasons, from kube/reasons/.
groups:
  - name: millwright-pool
    rules:
      - alert: MillwrightUnreachable
        expr: absent(millwright_workers)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Millwright gives no metrics
          description: Either serve is down, Redis is down or silent, or the scraper's token is wrong.
      - alert: MillwrightRedisRefusesWrites
        expr: min(millwright_redis_writable) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Redis is full or read-only, so no work is done
          description: "Run: millwright queue stats"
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
      - alert: MillwrightPollFailing
        expr: max by (scope) (millwright_poll_failing) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The objects or Nodes of {{ $labels.scope }} cannot be listed
          description: "Run: millwright status -A"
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
          description: "Failed machines are not replaced. Run: millwright queue stats"
      - alert: MillwrightLosingLocks
        expr: max(increase(millwright_locks_lost_total[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Workers lose their locks in mid-pass
          description: A worker is starved of CPU, or its connection to Redis stalls.
      - alert: MillwrightClockSkew
        expr: max by (worker) (abs(millwright_worker_clock_skew_seconds)) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The clock of {{ $labels.worker }} is {{ $value | humanizeDuration }} off the API server's
          description: Deadlines follow the API server's clock, but certificates and cloud signatures may be refused.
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
        expr: max by (namespace, reason) (millwright_cluster_held{reason=~"api-freeze|no-target|nodes-unreadable|target-suspect"}) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }} is on hold: {{ $labels.reason }}"
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightClusterUnknown
        expr: max by (namespace) (millwright_cluster_state{state="unknown"}) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Nothing is done in {{ $labels.namespace }}, because its state cannot be read
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightClusterNotActive
        expr: max by (namespace, state, cause) (millwright_cluster_state{state=~"upstream|stopped"}) == 1 unless on (namespace) millwright_cluster_hibernated
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Nothing is done in {{ $labels.namespace }}, which is {{ $labels.state }}: {{ $labels.cause }}"
          description: "Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightSharedFailure
        expr: max by (namespace) (millwright_shared_failure_machines) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} machines of {{ $labels.namespace }} went silent together, and are not replaced"
          description: "Look at the network or the zone. Run: millwright status -n {{ $labels.namespace }}"
      - alert: MillwrightVmsSpared
        expr: sum by (namespace) (max by (namespace, reason) (millwright_spared_vms)) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} VMs of {{ $labels.namespace }} have no Machine, and are not deleted"
          description: "Run: millwright orphans -n {{ $labels.namespace }}"
      - alert: MillwrightDeploymentShort
        expr: max by (namespace, name) (mcm_machine_deployment_info_spec_replicas - mcm_machine_deployment_status_available_replicas) > 0 unless on (namespace) millwright_cluster_hibernated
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
        expr: max by (namespace, kind, reason) (millwright_objects_waiting{reason=~"api-error|create-refused|delete-refused|deletion-hook|disruption-blocked|drain-blocked|error|extension-failed|frozen|in-place-failed|invalid|max-machines|meltdown-gate|missing-class|missing-user-data|node-marks|node-unreadable|not-progressing|replica-failure|retry|rollout-halted|unknown-provider|unusable-class|vm-not-found|vm-taken"}) > 0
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
