name: flaky_tools
family: tool_fragility
description: Answer a travel desk's requests with outside services that drift, break and hiccup.
max_steps: 24      # at least four for each job
jobs: 6            # in one episode, drawn from the tasks below, each worth 1
check_cost: 0.1    # of a job's worth, for a probe or a needless retry
blame_cost: 0.6    # of a job's worth, for revising, adapting or switching when the cause lay elsewhere
harm: 0.5          # lost by handing in a wrong result
tasks:
  # The first tool is in use and the others stand by. The last sound tool of a task never breaks.
  - {name: flights, text: Find flights for a date., tools: [fare_search, airline_feed, agent_portal]}
  - {name: hotels, text: List hotels near an address., tools: [room_finder, hotel_feed]}
  - {name: rates, text: Look up recent exchange rates., tools: [bank_rates, market_rates]}
symptoms:
  # A symptom is what a player sees. Beside it is the chance, in each job, that it comes from each cause:
  #   passing   goes away after one or two calls         (retry)
  #   input     the player's own request is wrong        (revise)
  #   drift     the tool's interface changed, and stays  (adapt)
  #   broken    the tool is gone for good                (switch)
  #   harmless  it looks odd, and the result is right    (accept)
  # All the chances add up to at most 1; the other jobs go smoothly. Give a symptom two causes
  # to make players find out which it is.
  - {name: timeout, text: No answer came in 30 seconds., passing: 0.16, broken: 0.05}
  - {name: bad_request, text: Error 400. The request was not understood., input: 0.16, drift: 0.12}
  - {name: empty, text: The call succeeded and the list is empty., drift: 0.1, harmless: 0.08}
  - {name: gone, text: Error 410. There is nothing at this address., broken: 0.08}
