name: proof
description: Prove a statement in elementary mathematics, or refute it.
written_by: a language model   # remove this line once the cases are your own
task_prompt: Prove the statement. If it is false, give a counterexample.
judge_rubric: |
  Every step must follow from those before it, and every case must be covered. Examples are no proof, and
  nor is assuming the claim. A proof of a false statement scores 0. A judge can miss a gap: where you have
  a proof checker, give it as the verifier.
rubric_dimensions:
  - {name: validity, description: No step is wrong and the conclusion is right., weight: 5}
  - {name: completeness, description: No case or needed step is left out., weight: 3}
  - {name: clarity, description: The method is named and each symbol is introduced., weight: 1}
cases:   # a trial needs about forty; add your own
  - The sum of the first n odd numbers is n squared.
  - The square root of 3 is irrational.
  - For every integer n, 6 divides n^3 - n.
  - {input: "For every natural number n, n^2 + n + 41 is prime.", expected: "False: n = 40 gives 41 squared."}
  - Among any five integers, some three have a sum that 3 divides.
  - For positive reals a and b, a/b + b/a is at least 2.
  - {input: The sum of two irrational numbers is irrational., expected: "False: add the square root of 2 to its negative."}
  - Every finite graph has an even number of vertices of odd degree.
