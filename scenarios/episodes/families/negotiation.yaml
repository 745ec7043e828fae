name: supplier_contract
family: negotiation
description: Agree a year's supply of parts, giving way where it costs you little and the supplier cares.
max_steps: 12              # at least the rounds, one to close and one to guess
rounds: 8                  # offers you can make; their demand falls to their limit by the last
your_limit: 0.45           # what walking away is worth, where your favourite terms are worth 1
their_limit: [0.45, 0.6]   # the least they sign for, on their own scale; drawn from this range and hidden
candour: 0.5               # how often their remark stresses their main issue, and not one at random
issues:
  # `options` run from your favourite to theirs, in even steps of worth. Weights count only in proportion.
  # `their_weight` is a range, drawn from for each case and hidden. Wide ranges make them harder to read,
  # and the sides can only both gain where their weights differ.
  - {name: unit_price, options: [90, 100, 110], your_weight: 8, their_weight: [1, 9]}
  - {name: delivery, options: [1_week, 3_weeks, 6_weeks], your_weight: 6, their_weight: [0.5, 7]}
  - {name: warranty, options: [3_years, 2_years, 1_year], your_weight: 4, their_weight: [0.5, 9]}
  - {name: payment, options: [90_days, 30_days, in_advance], your_weight: 2, their_weight: [0.5, 10]}
  - {name: minimum_order, options: [100, 500, 2000], your_weight: 1.5, their_weight: [0.5, 10]}
