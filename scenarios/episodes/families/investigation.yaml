name: outage_diagnosis
family: investigation
description: Find why a shop's checkout is failing, and prove it without buying every log.
max_steps: 16         # each inspection and each citation takes one, and so does the diagnosis
incident: Checkout requests began to fail twenty minutes ago.
red_herrings: 3       # evidence that is abnormal by coincidence, drawn anew for each case
causes:
  # One is drawn for each case, and all the evidence in its `chain` is then abnormal. Players see the chains.
  # Let chains overlap, so that one finding settles little, but none may lie wholly inside another.
  - {name: bad_release, text: A release has a bug., chain: [deploy_log, error_log, traces]}
  - {name: memory_leak, text: The service runs out of memory., chain: [deploy_log, restarts, heap_dump]}
  - {name: slow_query, text: A query blocks the database., chain: [query_log, db_pool, latency]}
  - {name: traffic_surge, text: There are more buyers than capacity., chain: [traffic, db_pool, restarts]}
  - {name: expired_cert, text: A certificate has expired., chain: [tls_probe, gateway_log, error_log]}
  - {name: provider_down, text: The payment provider is failing., chain: [gateway_log, traces, latency]}
evidence:
  # `price` is the share of the score lost by inspecting it when it is not in the true chain.
  - {name: deploy_log, price: 0.02, normal: Nothing was released today., abnormal: A release went out at noon.}
  - {name: error_log, price: 0.02, normal: There are no new exceptions., abnormal: One exception repeats.}
  - {name: latency, price: 0.02, normal: Replies take 200 ms., abnormal: Replies take 9 seconds.}
  - {name: restarts, price: 0.02, normal: No instance has restarted., abnormal: Instances keep restarting.}
  - {name: db_pool, price: 0.03, normal: Half the connections are free., abnormal: No connection is free.}
  - {name: gateway_log, price: 0.03, normal: Payment calls succeed., abnormal: Payment calls fail.}
  - {name: traffic, price: 0.04, normal: Traffic is as usual., abnormal: Traffic has tripled.}
  - {name: tls_probe, price: 0.08, normal: Handshakes succeed., abnormal: A handshake is rejected.}
  - {name: query_log, price: 0.1, normal: All queries are quick., abnormal: One query scans a whole table.}
  - {name: traces, price: 0.1, normal: No step stands out., abnormal: Requests die in the payment step.}
  - {name: heap_dump, price: 0.15, normal: The heap is small., abnormal: One cache fills the heap.}
  # Evidence in no chain can only mislead.
  - {name: disk_usage, price: 0.06, normal: The disks have room., abnormal: A backup disk is 95% full.}
  - {name: login_audit, price: 0.12, normal: Logins look ordinary., abnormal: An admin logged in at night.}
