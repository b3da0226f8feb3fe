rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'errand_queue_jobs{queue="task-shared", state="waiting"}', values: 0x30 stale}
      - {series: 'errand_queue_stalled_seconds{queue="run-gpu"}', values: 0+60x30}
      - {series: 'errand_queue_stalled_seconds{queue="run-default"}', values: 0x18 90000 90060 0x10}
      - {series: 'errand_runs_total{agent="build", outcome="empty"}', values: 0+1x60}
      - {series: 'errand_runs_total{agent="build", outcome="delivered"}', values: 0+1x60}
      - {series: 'errand_runs_total{agent="explore", outcome="empty"}', values: 0+1x60}
      - {series: 'errand_runs_total{agent="explore", outcome="delivered"}', values: 0+9x60}
    promql_expr_test:
      - expr: count by (alertname, queue, agent) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ErrandQueueStalled", queue="run-gpu"}', value: 1}
          - {labels: '{alertname="ErrandAgentComesBackEmpty", agent="build"}', value: 1}
      - expr: count(ALERTS{alertstate="firing", alertname="ErrandNoCoordinator"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 1}]
