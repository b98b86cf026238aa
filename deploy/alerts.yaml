# Prometheus alert rules. Scrape /metrics of the API, with its key, and of the watcher.
groups:
  - name: streamrec
    rules:
      - alert: StreamrecLagging
        expr: streamrec_watch_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events wait {{ $value | humanizeDuration }} to be learned. See the watcher's log.

      - alert: StreamrecWatcherMissing
        expr: absent(streamrec_watch_lag_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No watcher reports, so nothing new is learned.

      - alert: StreamrecWatcherHasProblems
        expr: streamrec_watch_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The watcher cannot use a file, a source or the store. Its log says which.

      # The second test is for a loss that a watcher finds as it starts, before it is first scraped.
      - alert: StreamrecMessagesLost
        expr: >-
          increase(streamrec_watch_messages_lost_total[1h]) > 0
          or (streamrec_watch_messages_lost_total > 0
          unless streamrec_watch_messages_lost_total offset 1h == streamrec_watch_messages_lost_total)
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted messages before they were read. Send them again, and keep messages longer.

      - alert: StreamrecRejectingRows
        expr: >-
          sum(increase(streamrec_watch_rows_total{fate="rejected"}[15m]))
          > 0.01 * sum(increase(streamrec_watch_rows_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the rows are rejected. `streamrec info STORE --rejected` shows why.

      - alert: StreamrecRejectingPostedRows
        expr: >-
          sum(increase(streamrec_inbox_rows_total{fate="rejected"}[15m]))
          > 0.01 * sum(increase(streamrec_inbox_rows_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the posted rows are rejected. The API's answers say why.

      - alert: StreamrecQualityFell
        expr: streamrec_watch_quality_drift == 1
        labels: {severity: warning}
        annotations:
          summary: The lists foresee fewer purchases than before. `streamrec info STORE` says since when.

      - alert: StreamrecNotServing
        expr: streamrec_replicas_ready == 0 or absent(streamrec_replicas_ready)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica answers requests.

      - alert: StreamrecReplicaMissing
        expr: streamrec_replicas_ready < streamrec_replicas_wanted
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica has not come back. Each needs a worker of its own.

      - alert: StreamrecReplicasFailing
        expr: increase(streamrec_replica_failures_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Replicas keep dying. Check the workers' memory.

      - alert: StreamrecReplicaStale
        expr: streamrec_replicas_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot read the latest commit. Run `streamrec verify STORE`.

      - alert: StreamrecShelvesRefused
        expr: streamrec_shelves_refused > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The shelves in the settings are wrong, so earlier ones are served. The API's log says why.
