name: report_assembly
family: coordination
description: Have a quarterly report written by four teams, none of which sees all the data.
max_steps: 24         # at least two for each source that each section needs
access: 0.75          # the chance, in each case, that a worker can open a source listed under `sees`
hand_off_loss: 0.6    # the chance that a hand-off with no briefing loses a source the receiver cannot see
waste_cost: 0.25      # of a section's worth, for each job beyond the fewest that it needed
workers:
  # A source is any word. Let views overlap, so that there is a choice, and let nobody see everything.
  - {name: finance, sees: [ledger, payroll, forecast]}
  - {name: sales, sees: [orders, forecast, surveys]}
  - {name: support, sees: [tickets, surveys, uptime]}
  - {name: operations, sees: [uptime, payroll, orders]}
sections:
  # Each is worth the same. `after` lists the sections that must be merged before it.
  - {name: revenue, needs: [ledger, orders]}
  - {name: customers, needs: [tickets, surveys, orders]}
  - {name: costs, needs: [ledger, payroll, uptime], after: [revenue]}
  - {name: outlook, needs: [forecast, surveys, uptime], after: [customers, costs]}
