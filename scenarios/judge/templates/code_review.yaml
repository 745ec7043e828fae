name: code_review
description: Review a small piece of code, and find what matters.
written_by: a language model   # remove this line once the cases are your own
task_prompt: Review this code. Say what is wrong with it, if anything, and how to fix it.
judge_rubric: |
  A good review names the real defect, shows an input or a situation in which it bites, and gives a fix.
  It invents no defects, and does not bury the main one under remarks on style. Sound code is called sound.
rubric_dimensions:
  - {name: finding, description: It agrees with the good answer on what is wrong., weight: 4}
  - {name: fix, description: What it advises is correct and concrete., weight: 2}
  - {name: precision, description: It raises no false or trivial point., weight: 2}
cases:   # a trial needs about forty; add your own
  - input: |
      def find(db, name):
          return db.execute(f"SELECT * FROM users WHERE name = '{name}'")
    expected: The name can inject SQL. Pass it as a parameter.
  - input: |
      def add_tag(tag, tags=[]):
          tags.append(tag)
          return tags
    expected: The default list is shared between calls. Default to None.
  - input: |
      def pages(total, size):
          return total // size
    expected: A last, partly filled page is not counted. Round up.
  - input: |
      for job in jobs:
          if job.done:
              jobs.remove(job)
    expected: Removing while iterating skips the next item. Build a new list.
  - input: |
      def save(path, state):
          with open(path, "w") as file:
              json.dump(state, file)
    expected: A crash or an unserialisable value destroys the old file. Write another file and rename it.
  - input: |
      def clamp(value, low, high):
          return max(low, min(value, high))
    expected: It is sound, given that low is not above high.
  - input: |
      def reset_code():
          return str(random.randint(100000, 999999))
    expected: The random module is predictable. Use secrets.
  - input: |
      handlers = [lambda: print(name) for name in names]
    expected: Every lambda prints the last name. Bind it as a default or with partial.
