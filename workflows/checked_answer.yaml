# An agent answers, two judges vote, a checker verifies, and a loop decides whether to try again.
# An answer that passes is returned at once. If none does, a person reviews the best one.
#
# The input `review` changes that: `--set review=never` for unattended runs, or `--set review=always`.
name: checked-answer
limits:
  max_execution_time: 900
  max_calls: 80

nodes:
  - {id: start, type: start}
  - id: answer
    type: agent
    tools: [calculator]
    max_iterations: 4
  - id: vote
    type: vote
    voters:
      - instructions: You judge whether an answer is correct.
      - instructions: You judge whether an answer is clear.
    tie: accept
  - id: check
    type: fact_check
    tools: [calculator]
    max_claims: 2
    max_iterations: 3
  - {id: decide, type: loop, max_rounds: 3, exit_on_score: 90}
  - {id: context, type: context_synthesis, keep_last: 1}
  - {id: review, type: human_review, message: "Is this answer right?"}
  # This loop has no exit_on_score, so it ends when the person approves or edits an answer.
  - {id: sign_off, type: loop, max_rounds: 3, exit_on_falls: null}
  - {id: end, type: end}

edges:
  - {from: start, to: answer}
  - {from: answer, to: vote}
  - {from: vote, to: check}
  - {from: check, to: decide}
  - {from: decide, to: context, name: continue}
  - {from: context, to: answer}
  # The first of these whose `when` holds is taken.
  - {from: decide, to: end, name: exit, when: {key: inputs.review, equals: never}}
  - {from: decide, to: review, name: exit, when: {key: inputs.review, equals: always}}
  - {from: decide, to: review, name: exit, when: {key: score, below: 90}}
  - {from: decide, to: review, name: exit, when: {key: passed, equals: false}}
  - {from: decide, to: end, name: exit}
  - {from: review, to: sign_off}
  - {from: sign_off, to: answer, name: continue}
  - {from: sign_off, to: end, name: exit}
