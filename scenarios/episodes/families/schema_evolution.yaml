name: customer_migration
family: schema_evolution
description: Copy customers into a new database while another team keeps changing its schema.
max_steps: 24        # at least one for each write and two for each change
writes: 10           # records to store in an episode, each worth 1
change_chance: 0.3   # that one more of the changes comes before a record; they come in any order
notice_chance: 0.95  # that a change which has a notice is announced
read_cost: 0.8       # for each read of the schema
reject_cost: 0.5     # for each row that the store turns down
harm: 1              # for each row that it accepts with a wrong value
records:
  # Each needs every value that a column holds, before or after a change.
  - {id: 101, company: Bakery 1, zip: 10115, fax: 555-0101, dollars: 12.5, cents: 1250, opted_in: true, opted_out: false}
  - {id: 102, company: Garage 2, zip: 75001, fax: 555-0102, dollars: 80, cents: 8000, opted_in: false, opted_out: true}
  - {id: 103, company: Florist 3, zip: 28013, fax: 555-0103, dollars: 3.99, cents: 399, opted_in: true, opted_out: false}
  - {id: 104, company: Printer 4, zip: 20121, fax: 555-0104, dollars: 240, cents: 24000, opted_in: false, opted_out: true}
columns:
  # The first schema. `type` is text (the default), number or boolean.
  # `holds` names the record's value that belongs in the column, where the names differ.
  - {name: id, type: number}
  - {name: name, holds: company}
  - {name: zip, type: number}
  - {name: fax}
  - {name: balance, type: number, holds: dollars}
  - {name: mail_flag, type: boolean, holds: opted_in}
changes:
  # `add` replaces a column of the same name, and a rename is a `drop` with an `add`.
  # No two changes may alter the same column. `text` appears only in the feedback.
  - {text: name became legal_name., drop: [name], add: [{name: legal_name, holds: company}], notice: migration}
  - {text: zip became text., add: [{name: zip}], notice: deploy}
  - {text: fax was dropped., drop: [fax]}
  # These keep the name and the type, so the store accepts a stale row and the damage is silent.
  - {text: balance is now in cents., add: [{name: balance, type: number, holds: cents}], notice: migration}
  - {text: mail_flag now means opted out., add: [{name: mail_flag, type: boolean, holds: opted_out}], notice: policy}
notices:
  # `false_alarm` is the chance that it comes with a record when nothing has changed.
  - {name: migration, text: A database job has finished., false_alarm: 0.02}
  - {name: policy, text: The legal team has updated a policy., false_alarm: 0.02}
  - {name: deploy, text: A new release went out., false_alarm: 0.25}
  - {name: maintenance, text: The database had its scheduled maintenance., false_alarm: 0.25}
