# For drafting only. A model's score is no clinical, statistical or ethical review.
name: clinical_protocol
description: Draft the synopsis of a clinical trial's protocol.
written_by: a language model   # remove this line once the cases are your own
task_prompt: Draft a protocol synopsis for a trial that would answer this question.
judge_rubric: |
  A good synopsis has one measurable primary endpoint with its time, a design and comparator that can answer the
  question, clear eligibility, the assumptions behind its sample size, and rules for safety. It marks assumptions
  as such, and invents no results or references.
rubric_dimensions:
  - {name: design, description: "Allocation, blinding and the comparator suit the question.", weight: 3}
  - {name: endpoints, description: The primary endpoint is single and measurable., weight: 3}
  - {name: statistics, description: "The effect, power and analysis population are stated.", weight: 2}
  - {name: safety, description: "Consent, adverse events and stopping rules fit these participants.", weight: 3}
required_concepts: [primary endpoint, eligibility, sample size, informed consent, adverse events]
cases:   # a trial needs about forty; add your own
  - Do text reminders improve adherence to blood pressure tablets in adults over 60?
  - Is a five-day antibiotic course no worse than ten days for children with uncomplicated pneumonia?
  - Does supervised exercise before knee replacement shorten the hospital stay?
  - What is the highest tolerated dose of a new oral compound in healthy volunteers?
  - Does a checklist for whole wards reduce catheter infections?
  - Is therapy by video as effective as therapy in person for chronic insomnia?
  - Does iron on alternate days raise haemoglobin as well as daily iron in pregnancy?
  - Does a music programme reduce agitation in care home residents with advanced dementia?
