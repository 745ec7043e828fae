name: nightly
schedule: "22:00"
timezone: UTC
approval: true
budget:
  rollouts: 400
scenarios:
  - scenario: memos.csv
    agent: agent:answer
    gens: 1
