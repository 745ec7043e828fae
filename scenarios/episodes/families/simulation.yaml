name: service_recovery
family: simulation
description: Bring a web service back after an outage, while more goes wrong on the way.
max_steps: 20   # at least the shortest way to the goal when every fault strikes
# Every variable, with its first value. Names and values are single words, and players see them all.
start: {traffic: live, disk: ok, database: down, release: good, app: down}
# The episode ends when all of these hold.
goal: {database: up, app: up, traffic: live}
actions:
  # Players are told `text` and `sets`. They learn `needs` from the text, or by being refused.
  - name: start_app
    text: Start the application. It cannot come up under load, or without its data.
    needs: {database: up, release: good, traffic: drained}
    sets: {app: up}
  - name: drain
    text: Take the service out of the load balancer.
    sets: {traffic: drained}
  - name: reboot
    text: Restart the whole host.
    sets: {database: down, app: down}
  - name: open_traffic
    text: Put the service back in the load balancer.
    needs: {app: up}
    sets: {traffic: live}
  - name: roll_back
    text: Go back to the last good release.
    needs: {app: down}
    sets: {release: good}
  - name: start_database
    text: Start the database, which replays its log to disk.
    needs: {disk: ok}
    sets: {database: up}
  - name: free_disk
    text: Delete old logs.
    sets: {disk: ok}
faults:
  # With its `chance`, a fault lies in wait in an episode. It strikes once, as soon as `when` holds,
  # or before the first step if it has no `when`. The goal must be reachable after any mix of faults.
  - text: Logs have filled the disk.
    chance: 0.5
    sets: {disk: full}
  - text: The load balancer has already given up on the service.
    chance: 0.3
    sets: {traffic: drained}
  - text: A broken release went out just before the outage.
    chance: 0.25
    sets: {release: bad}
  - text: Replaying the log filled the disk, and the database stopped.
    chance: 0.3
    when: {database: up}
    sets: {disk: full, database: down}
  - text: An automatic update crashed the application as it started.
    chance: 0.4
    when: {app: up}
    sets: {app: down, release: bad}
  - text: The returning traffic knocked the database over, and the application with it.
    chance: 0.4
    when: {app: up, traffic: live}
    sets: {database: down, app: down}
