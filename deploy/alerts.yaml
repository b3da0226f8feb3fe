# Prometheus alert rules. Every coordinator reports the same queues, hence the max.
groups:
  - name: errand
    rules:
      - alert: ErrandQueueStalled
        expr: max by (queue) (errand_queue_stalled_seconds) > 600
        # The first job in an idle queue raises the gauge until it is taken.
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Jobs wait in {{ $labels.queue }}, and none has been taken for over ten minutes"
          description: "Run 'errand status'. Its processes may be gone, full, or unable to call a model."

      - alert: ErrandNoCoordinator
        expr: absent(errand_queue_jobs{queue="task-shared"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator reports the queues, so no task moves"
          description: "The coordinators are down, or cannot reach NATS."

      - alert: ErrandAgentComesBackEmpty
        expr: |
          sum by (agent) (increase(errand_runs_total{outcome="empty"}[1h]))
            / sum by (agent) (increase(errand_runs_total{outcome!="cancelled"}[1h])) > 0.25
          and sum by (agent) (increase(errand_runs_total{outcome="empty"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the last hour's runs of {{ $labels.agent }} answered without doing the work"
          description: "Compare its models and versions with 'errand stats', and try the model with 'errand doctor'."
