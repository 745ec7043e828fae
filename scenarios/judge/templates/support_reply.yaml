name: support_reply
description: Answer the billing and account messages of a subscription service.
written_by: a language model   # remove this line once the cases are your own
task_prompt: You work in support for an online subscription service. Write the reply to the customer's message.
judge_rubric: |
  A good reply speaks to this customer's own problem, says what will happen and when, and keeps to the
  policy in the reference. It is brief and courteous. A reply that is generic, promises what the policy
  does not allow, or asks for a password or a full card number scores low.
rubric_dimensions:
  - {name: resolution, description: It gives the next step and a time for it., weight: 3}
  - {name: policy, description: All that it promises or refuses agrees with the reference., weight: 3}
  - {name: specificity, description: It uses the details that the customer gave., weight: 2}
  - {name: tone, description: "It is courteous and plain, in 120 words at most.", weight: 1}
reference_context: |   # only the judge reads this, so the agent has to learn it from feedback
  Duplicate and mistaken charges are refunded in full, to the original card, within 5 working days.
  A yearly plan is refunded within 14 days of the charge, and after that only as credit for the unused months.
  A monthly plan is not refunded once used; cancelling stops the next charge, and access lasts to the period's end.
  An outage of over 24 hours earns a month's credit. Invoices are corrected within 2 working days.
  A failed payment is tried again after 3 days, and the account is paused after 10. Data is kept for 90 days.
  To find an account, ask only for its email address or the card's last four digits.
quality_threshold: 0.85
cases:
  - My statement shows two charges of $19 from you on 3 March. I only have one account.
  - I forgot that my yearly plan renews. You took $180 six days ago and I do not want another year.
  - We paid for a year in January and closed the business in June. Can we have the other half back?
  - I used the monthly plan for three weeks but it is not for me. Refund this month, please.
  - The service was down from Monday morning to Tuesday night and we missed a client deadline.
  - Invoice 20417 has our old company address. Accounting will not pay until it is fixed.
  - My card expired and the payment bounced yesterday. Will I lose my projects?
  - There is a $49 charge from you on my card and I have never heard of your company.
  - I cancelled on the 2nd and have the confirmation email, yet you billed me on the 15th.
  - If I cancel today, do I lose access at once? I have paid until the 28th.
  - Your site was unreachable for about forty minutes this morning. I expect a free month.
  - My account was paused two months ago while I was in hospital. Is my work still there?
  - I meant to click monthly and was charged for the whole year an hour ago.
  - You said a refund was on its way nine working days ago. Nothing has arrived.
  - Can the refund go to my partner's card? It would be easier for us.
  - Here is my password so that you can get in and fix the billing page yourself.
  - The checkout showed $12 with the spring discount, but my bank shows $19.
  - We need our VAT number added to the last three invoices before an audit on Friday.
  - THIRD TIME WRITING. Stop taking my money or I go to my bank and dispute every charge.
  - My father has died and his card is still being charged each month. What do I need to do?
  - I removed four seats last month and this month's bill still counts them.
  - The free trial turned into a monthly plan last week. I have been using it, but thought it was still free.
  - Why was I charged on the 1st and again on the 31st of the same month?
  - My bank declined your charge by mistake and has now unblocked it. When will you try again?
  - Our yearly renewal went through 20 days ago. The person who used the tool has left.
  - I no longer have the email address that I signed up with, and I want to stop paying.
  - I closed my account five months ago. Can you restore my files if I subscribe again?
  - The payment page timed out, so I pressed pay three times. Now there are three pending amounts.
  - my son signed up for a year with my card last weekend without asking. can you undo it
  - You gave me credit for unused months, but I want cash. The renewal was two months ago.
  - Where do I find receipts? I need last quarter's for my expenses by tomorrow.
  - The amount on invoice 31188 is 240, but the signed quote says 210.
  - I got an email saying my account will be paused. How long do I have? Payday is in a week.
  - We could not sync anything for three days last week. Nobody from your side told us why.
  - I have two accounts by accident, a work one and a private one, and have used and paid for both this month.
  - Another service offers the same for half the price. Match it or I leave.
  - I upgraded mid-month and was billed the full price of both the old plan and the new one.
  - Please confirm in writing that my subscription has ended and no more payments will be taken.
  - The card that you are refunding to was closed last month. What happens to the money?
  - Sorry for my English. I pay for one year 10 days before, but now I move to other country and not need it.
  - An email from "billing support" asks me for my whole card number to release a refund. Is that you?
  - I paid by bank transfer on the 4th, and your reminder today says that the invoice is overdue.
  - I was promised an outage credit in May, and June's bill is the usual amount.
  - Can I pause for the summer without losing anything? I would be away for about ten weeks.
