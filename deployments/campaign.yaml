# A campaign that needs no key. Copy it into a copy of examples/helpdesk, then:
#
#   autoctx campaign run campaign.yaml         # a night, now
#   autoctx campaign schedule campaign.yaml    # or every night, while `autoctx up` runs
name: nightly

schedule: "0 22 * * *"
timezone: Europe/Berlin
deadline: "06:30"

# For one night, all scenarios together.
budget:
  usd: 5
  calls: 1000
  false_promotions: 0.05

scenarios:
  - scenario: tickets.csv
    agent: agent:route
    # This agent is free. For one that calls OpenAI or Anthropic, leave the line out. For any other, give
    # the most that one answer costs, or the budget in dollars does not hold it.
    usd_per_rollout: 0
  - grid_ctf

# audit: required     # a second model checks each winner; set AUTOCONTEXT_CAMPAIGN_AUDITOR_MODEL
# approval: true      # and a person has the last word
# webhook: $SLACK_WEBHOOK_URL
