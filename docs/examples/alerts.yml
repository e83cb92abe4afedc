# Prometheus alert rules for Graphkeep. Every front end reports the same root, so the rules on it take the maximum.
# They expect one Prometheus job for each cluster. Adjust the times to your schedules.
groups:
  - name: graphkeep
    rules:
      - alert: GraphkeepNoRecentOptimize
        # The last_ series cover only the last 32 operations, so the last success is taken over time.
        expr: >
          max by (job, graph) (graphkeep_graph_info) unless on (job, graph) graphkeep_autopilot_state{state="on"}
          unless on (job, graph)
          (time() - max_over_time(graphkeep_last_success_timestamp_seconds{kind="optimize"}[1d]) < 86400)
        for: 1h
        annotations:
          summary: No optimize of graph {{ $labels.graph }} has succeeded for a day.
      - alert: GraphkeepAutopilotStopped
        expr: max by (job, graph) (graphkeep_autopilot_state{state="stopped"}) > 0
        annotations:
          summary: The autopilot of graph {{ $labels.graph }} turned itself off; `graphkeep autopilot status` says why.
      - alert: GraphkeepAutopilotLate
        expr: time() - max by (job, graph) (graphkeep_autopilot_next_pass_timestamp_seconds) > 3600
        annotations:
          summary: The autopilot of graph {{ $labels.graph }} is an hour late; check the workers.
      - alert: GraphkeepTablesUnhealthy
        expr: max by (job, graph, grade) (graphkeep_health_tables{grade=~"poor|blocked"}) > 0
        for: 1d
        annotations:
          summary: Graph {{ $labels.graph }} has had {{ $labels.grade }} tables for a day; see `graphkeep health`.
      - alert: GraphkeepOperationFailed
        expr: max by (job, graph, kind) (graphkeep_last_operation_state{state=~"failed|interrupted|unsettled"}) > 0
        annotations:
          summary: The last {{ $labels.kind }} of graph {{ $labels.graph }} did not succeed; see `graphkeep history`.
      - alert: GraphkeepTableFailed
        # It fires until a run finds that table well.
        expr: max by (job, graph, kind, table) (graphkeep_table_trouble{outcome="failed"}) > 0
        annotations:
          summary: Table {{ $labels.table }} of graph {{ $labels.graph }} failed in its last {{ $labels.kind }}.
      - alert: GraphkeepTableDeferred
        # A conflict or a ceiling keeps this table from its turn.
        expr: max by (job, graph, kind, table) (graphkeep_table_trouble{outcome="deferred"}) > 0
        for: 1d
        annotations:
          summary: Each {{ $labels.kind }} has deferred table {{ $labels.table }} of graph {{ $labels.graph }} for a day.
      - alert: GraphkeepTablesDeferred
        # Runs keep using up their time or their budget. The tables that the rule above names are not counted.
        expr: >
          max by (job, graph) (graphkeep_last_optimize_tables{outcome="deferred"}) > 0 unless on (job, graph)
          max by (job, graph) (graphkeep_last_optimize_tables{outcome="deferred"})
          <= count by (job, graph) (max by (job, graph, table) (graphkeep_table_trouble{kind="optimize", outcome="deferred"}))
        for: 1d
        annotations:
          summary: Every optimize of graph {{ $labels.graph }} has deferred tables for a day.
      - alert: GraphkeepManyFragments
        # More than 100 fragments a table, beyond those that its size needs at 128 MiB each.
        expr: >
          max by (job, graph) (graphkeep_graph_fragments - graphkeep_graph_bytes / 134217728 - 100 * graphkeep_graph_tables) > 0
        for: 6h
        annotations:
          summary: Graph {{ $labels.graph }} gains fragments faster than they are merged.
      - alert: GraphkeepWritersHeld
        expr: max by (job, graph) (graphkeep_last_optimize_gate_hold_seconds) > 5
        annotations:
          summary: The last optimize of graph {{ $labels.graph }} held writers for {{ $value }} seconds.
      - alert: GraphkeepPublicationInDoubt
        expr: max by (job) (graphkeep_unresolved_publications) > 0
        for: 1h
        annotations:
          summary: A publication is in doubt; a commit on its graph and then a lookup settle it.
      - alert: GraphkeepOperationStuck
        expr: max by (job) (graphkeep_active_operation_age_seconds) > 7200
        annotations:
          summary: One operation has held a slot for two hours; look it up, and check the workers.
      - alert: GraphkeepFiringsRefused
        expr: sum by (job, kind, code) (increase(graphkeep_schedule_firings_total{outcome!="submitted", code!="too_many_requests"}[1h])) > 0
        annotations:
          summary: A scheduled {{ $labels.kind }} was refused, and not for a busy slot; `graphkeep schedule list` says why.
      - alert: GraphkeepFiringsStarved
        # A firing waits for a slot until the next is due, so one that is skipped as busy has lost a whole interval.
        expr: sum by (job, kind) (increase(graphkeep_schedule_firings_total{code="too_many_requests"}[1h])) > 0
        annotations:
          summary: A scheduled {{ $labels.kind }} found no slot before the next was due; add slots, or fire less often.
      - alert: GraphkeepWebhooksFailing
        expr: sum by (job) (increase(graphkeep_webhook_attempts_total{delivered="false"}[15m])) > 0
        for: 30m
        annotations:
          summary: Webhooks are not being delivered; the log says why.
      - alert: GraphkeepRootUnreadable
        expr: graphkeep_root_readable == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} cannot read the record or a graph."
      - alert: GraphkeepServerErrors
        expr: >
          sum by (job) (rate(graphkeep_http_requests_total{status=~"5.."}[10m]))
          / sum by (job) (rate(graphkeep_http_requests_total[10m])) > 0.05
        for: 10m
        annotations:
          summary: More than 5% of requests fail.
