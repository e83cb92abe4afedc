# Cases for `promtool test rules`. Each rule of the manual's example must fire in one of them.
rule_files: [../../../docs/examples/alerts.yml]
evaluation_interval: 5m
tests:
  - name: a table fails on two front ends, and heals
    interval: 5m
    input_series:
      - series: graphkeep_table_trouble{job="j",instance="a",graph="g",kind="optimize",table="db:t",outcome="failed"}
        values: 1 1 stale
      - series: graphkeep_table_trouble{job="j",instance="b",graph="g",kind="optimize",table="db:t",outcome="failed"}
        values: 1 1 stale
    alert_rule_test:
      - alertname: GraphkeepTableFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, graph: g, kind: optimize, table: "db:t"}
            exp_annotations: {summary: "Table db:t of graph g failed in its last optimize."}
      - {alertname: GraphkeepTableFailed, eval_time: 10m}

  - name: one graph defers a table by name, and another runs out of time
    interval: 5m
    input_series:
      - series: graphkeep_table_trouble{job="j",graph="g",kind="optimize",table="db:t",outcome="deferred"}
        values: 1x300
      - {series: 'graphkeep_last_optimize_tables{job="j",graph="g",outcome="deferred"}', values: 1x300}
      - {series: 'graphkeep_last_optimize_tables{job="j",graph="slow",outcome="deferred"}', values: 9x300}
      - {series: 'graphkeep_last_optimize_tables{job="j",graph="well",outcome="deferred"}', values: 0x300}
    alert_rule_test:
      - {alertname: GraphkeepTableFailed, eval_time: 25h}
      - {alertname: GraphkeepTableDeferred, eval_time: 23h}
      - alertname: GraphkeepTableDeferred
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: j, graph: g, kind: optimize, table: "db:t"}
            exp_annotations: {summary: "Each optimize has deferred table db:t of graph g for a day."}
      - alertname: GraphkeepTablesDeferred
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: j, graph: slow}
            exp_annotations: {summary: Every optimize of graph slow has deferred tables for a day.}

  - name: the last success leaves the record, and grows old
    interval: 5m
    input_series:
      - {series: 'graphkeep_graph_info{job="j",graph="g"}', values: 1x320}
      - {series: 'graphkeep_last_success_timestamp_seconds{job="j",graph="g",kind="optimize"}', values: 0x12 stale}
    alert_rule_test:
      - {alertname: GraphkeepNoRecentOptimize, eval_time: 23h}
      - alertname: GraphkeepNoRecentOptimize
        eval_time: 26h
        exp_alerts:
          - exp_labels: {job: j, graph: g}
            exp_annotations: {summary: No optimize of graph g has succeeded for a day.}

  - name: operations go wrong
    interval: 5m
    input_series:
      - {series: 'graphkeep_last_operation_state{job="j",graph="g",kind="cleanup",state="interrupted"}', values: 1x30}
      - {series: 'graphkeep_last_operation_state{job="j",graph="g",kind="optimize",state="cancelled"}', values: 1x30}
      - {series: 'graphkeep_last_optimize_gate_hold_seconds{job="j",graph="g"}', values: 6x30}
      - {series: 'graphkeep_unresolved_publications{job="j"}', values: 1x30}
      - {series: 'graphkeep_active_operation_age_seconds{job="j"}', values: 0+300x30}
    alert_rule_test:
      - alertname: GraphkeepOperationFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, graph: g, kind: cleanup}
            exp_annotations: {summary: "The last cleanup of graph g did not succeed; see `graphkeep history`."}
      - alertname: GraphkeepWritersHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, graph: g}
            exp_annotations: {summary: The last optimize of graph g held writers for 6 seconds.}
      - alertname: GraphkeepPublicationInDoubt
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: j}
            exp_annotations: {summary: A publication is in doubt; a commit on its graph and then a lookup settle it.}
      - {alertname: GraphkeepOperationStuck, eval_time: 2h}
      - alertname: GraphkeepOperationStuck
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job: j}
            exp_annotations: {summary: "One operation has held a slot for two hours; look it up, and check the workers."}

  - name: a small graph has as many fragments as a large one
    interval: 5m
    input_series:
      - {series: 'graphkeep_graph_fragments{job="j",graph="small"}', values: 500x80}
      - {series: 'graphkeep_graph_bytes{job="j",graph="small"}', values: 1000000x80}
      - {series: 'graphkeep_graph_tables{job="j",graph="small"}', values: 2x80}
      - {series: 'graphkeep_graph_fragments{job="j",graph="large"}', values: 500x80}
      - {series: 'graphkeep_graph_bytes{job="j",graph="large"}', values: 60000000000x80}
      - {series: 'graphkeep_graph_tables{job="j",graph="large"}', values: 2x80}
    alert_rule_test:
      - alertname: GraphkeepManyFragments
        eval_time: 6h30m
        exp_alerts:
          - exp_labels: {job: j, graph: small}
            exp_annotations: {summary: Graph small gains fragments faster than they are merged.}

  - name: one firing is denied, and one finds no slot
    interval: 5m
    input_series:
      - {series: 'graphkeep_schedule_firings_total{job="j",kind="rewrite",outcome="submitted",code=""}', values: 0 1 2}
      - series: graphkeep_schedule_firings_total{job="j",kind="cleanup",outcome="skipped",code="forbidden"}
        values: 0 0 1
      - series: graphkeep_schedule_firings_total{job="j",kind="optimize",outcome="skipped",code="too_many_requests"}
        values: 0 0 1
    alert_rule_test:
      - alertname: GraphkeepFiringsRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, kind: cleanup, code: forbidden}
            exp_annotations:
              summary: A scheduled cleanup was refused, and not for a busy slot; `graphkeep schedule list` says why.
      - alertname: GraphkeepFiringsStarved
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, kind: optimize}
            exp_annotations:
              summary: A scheduled optimize found no slot before the next was due; add slots, or fire less often.

  - name: a process has trouble
    interval: 1m
    input_series:
      - {series: 'graphkeep_root_readable{job="j",instance="a"}', values: 0x60}
      - {series: 'graphkeep_root_readable{job="j",instance="b"}', values: 1x60}
      - {series: 'graphkeep_http_requests_total{job="j",route="none",status="200"}', values: 0+90x60}
      - {series: 'graphkeep_http_requests_total{job="j",route="none",status="503"}', values: 0+10x60}
      - {series: 'graphkeep_webhook_attempts_total{job="j",delivered="false"}', values: 0x9 1x9 2x9 3x9 4x9 5x9}
      - {series: 'graphkeep_webhook_attempts_total{job="once",delivered="false"}', values: 0x9 1x50}
    alert_rule_test:
      - alertname: GraphkeepRootUnreadable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: a}
            exp_annotations: {summary: a cannot read the record or a graph.}
      - alertname: GraphkeepServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j}
            exp_annotations: {summary: More than 5% of requests fail.}
      - alertname: GraphkeepWebhooksFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: j}
            exp_annotations: {summary: Webhooks are not being delivered; the log says why.}

  - name: one autopilot has stopped, and another makes no passes while its tables decay
    interval: 5m
    input_series:
      - {series: 'graphkeep_graph_info{job="j",graph="late"}', values: 1x300}
      - {series: 'graphkeep_autopilot_state{job="j",graph="late",state="on"}', values: 1x300}
      - {series: 'graphkeep_autopilot_state{job="j",graph="g",state="stopped"}', values: 1x300}
      - {series: 'graphkeep_autopilot_next_pass_timestamp_seconds{job="j",graph="late"}', values: 60x300}
      - {series: 'graphkeep_health_tables{job="j",graph="late",grade="poor"}', values: 2x300}
      - {series: 'graphkeep_health_tables{job="j",graph="late",grade="good"}', values: 9x300}
    alert_rule_test:
      - {alertname: GraphkeepNoRecentOptimize, eval_time: 25h}
      - {alertname: GraphkeepAutopilotLate, eval_time: 30m}
      - alertname: GraphkeepAutopilotStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, graph: g}
            exp_annotations: {summary: "The autopilot of graph g turned itself off; `graphkeep autopilot status` says why."}
      - alertname: GraphkeepAutopilotLate
        eval_time: 2h
        exp_alerts:
          - exp_labels: {job: j, graph: late}
            exp_annotations: {summary: "The autopilot of graph late is an hour late; check the workers."}
      - alertname: GraphkeepTablesUnhealthy
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: j, graph: late, grade: poor}
            exp_annotations: {summary: "Graph late has had poor tables for a day; see `graphkeep health`."}
