name: postmortem
description: Turn an incident's notes into a blameless postmortem.
written_by: a language model   # remove this line once the cases are your own
task_prompt: Write a short postmortem from these incident notes.
judge_rubric: |
  A good postmortem states the impact in numbers, gives a timeline, tells the trigger from the root cause, and
  ends with actions that would prevent a repeat. It blames no person, and adds no fact that the notes lack.
rubric_dimensions:
  - {name: root_cause, description: It finds the weakness in the system and not just the trigger., weight: 3}
  - {name: actions, description: Each action is specific and addresses a cause or a delay., weight: 3}
  - {name: faithfulness, description: Times and figures are those of the notes., weight: 2}
  - {name: blamelessness, description: It speaks of systems and not of anyone's fault., weight: 1}
required_concepts: [impact, timeline, root cause, action items]
cases:   # a trial needs about forty; add your own
  - 09:02 a deploy drops an index. 09:10 checkout takes 14 s. 09:41 a customer reports it. 10:05 index rebuilt. 1,900 orders abandoned. Staging holds 200 rows.
  - 00:00 the API's certificate expires and all mobile clients fail. 00:35 paged. 01:20 renewed by hand. Renewal had failed for 30 days, mailing a list that nobody reads.
  - 14:12 an engineer runs a cleanup script on production, taking it for staging. 4,000 profiles deleted. 18:30 restored from the 02:00 backup; 12 hours of edits lost.
  - 11:00 a cache node restarts. Clients retry with no backoff and the database saturates at 11:03. 11:48 traffic shed by hand. 62% of requests failed.
  - Debug logging left on since Tuesday. Saturday 03:15 the queue host's disk fills. The alert was set at 100%. 05:00 cleared. 31,000 emails delayed.
  - 16:20 a flag meant for 1% goes to 100%, as the field takes a fraction. Prices show as zero. 16:29 reverted. 212 free orders placed.
  - 08:00 the payment provider starts timing out. Our calls have no timeout, so workers hang and login fails too. 09:15 the provider recovers. No status page update.
  - At the clock change the billing job ran twice. 840 customers charged double. Support noticed after 9 hours. The job has no idempotency key.
