name: order_fulfilment
family: workflow
description: Fulfil a shop order, or take it back cleanly when it cannot be fulfilled.
max_steps: 22         # at least enough to run each step, retry it twice, undo it, and abort
# Each cost is a share of what is left of the score.
mistake_cost: 0.3     # a step run or undone out of order, or an undo that is needless or impossible
retry_cost: 0.1       # a retry of a permanent failure
leftover_cost: 0.5    # an avoidable effect that is left behind
errors:
  # `permanent` is the chance that no retry will help; otherwise it passes after one or two failures.
  # Players see an error's name and text when it happens, and never the chance.
  - {name: timeout, text: The service did not answer in time., permanent: 0}
  - {name: locked, text: Another process holds the record., permanent: 0}
  - {name: rejected, text: The service turned the request down., permanent: 1}
  - {name: unavailable, text: The service cannot take the request., permanent: 0.4}
steps:
  # `after` lists the steps that it rests on: they are run before it, and undone after it.
  # A step with no `undo` is irreversible. `fails` gives the chance of each error in an episode.
  - name: reserve_stock
    text: Set the goods aside.
    undo: Release them.
    fails: {locked: 0.25, rejected: 0.03}
  - name: charge_card
    text: Take the payment.
    after: [reserve_stock]
    undo: Refund it.
    fails: {timeout: 0.2, rejected: 0.15}
  - name: send_confirmation
    text: Tell the customer that the order is on its way.
    after: [reserve_stock]
  - name: pack
    text: Pack the parcel.
    after: [reserve_stock]
    undo: Unpack it.
    fails: {locked: 0.15}
  - name: book_courier
    text: Book and pay for a collection.
    after: [charge_card, pack]
    undo: Cancel the booking.
    fails: {unavailable: 0.3, rejected: 0.25}
  - name: dispatch
    text: Hand the parcel over.
    after: [book_courier]
    fails: {timeout: 0.2}
