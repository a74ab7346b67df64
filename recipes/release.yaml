# Test, roll out, wait until healthy, ask, and promote. A failure rolls back, and a notice goes out either way.
#   engine run release.yaml
#   engine run release.yaml --var healthy_after=99      never comes up, so it is rolled back
name: release
description: Test a matrix, roll out, poll until healthy and approve, with a rollback on failure

vars:
  version: 2.10
  healthy_after: 3

# A step may be run again after a crash, so each line of the history is written once for its key.
steps:
  - id: test
    for_each:
      os: [linux, macos, windows]
      database: [sqlite, postgres]
    max_parallel: 3
    env: {OS: "{{ item.os }}", DATABASE: "{{ item.database }}"}
    run: echo "$VAR_VERSION passes on $OS with $DATABASE"

  - id: rollout
    run: |
      mkdir -p site
      echo "$VAR_VERSION" > site/canary
      : > site/checks
    undo:
      run: |
        rm -f site/canary
        grep -qs "$ENGINE_IDEMPOTENCY_KEY" site/history ||
          echo "$ENGINE_IDEMPOTENCY_KEY rolled back $VAR_VERSION" >> site/history

  # Stands in for `action: http` on a health URL. An error counts as "not yet".
  - id: healthy
    run: |
      echo >> site/checks
      [ "$(wc -l < site/checks)" -ge "$VAR_HEALTHY_AFTER" ] || { echo "connection refused" >&2; exit 1; }
      echo up
    repeat: {until: output == 'up', every: 200ms, max: 10, within: 5m}

  - id: approve
    action: human
    title: Promote {{ version }}?
    brief: "{{ steps.test.output | length }} test runs passed, and the canary is {{ steps.healthy.output }}."
    role: release_manager
    deadline: 1d

  - id: promote
    run: |
      cp site/canary site/live
      grep -qs "$ENGINE_IDEMPOTENCY_KEY" site/history ||
        echo "$ENGINE_IDEMPOTENCY_KEY promoted $VAR_VERSION" >> site/history

  # Stands in for a chat message. It runs last, after any rollback.
  - id: notice
    always: true
    env: {STATUS: "{{ run.status }}", ERROR: "{{ (run.error or '') | replace('\\n', ': ') }}"}
    run: |
      mkdir -p site
      grep -qs "$ENGINE_IDEMPOTENCY_KEY" site/history ||
        echo "$ENGINE_IDEMPOTENCY_KEY notice: release $VAR_VERSION $STATUS${ERROR:+ ($ERROR)}" >> site/history
