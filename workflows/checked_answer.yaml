# An agent answers, two judges vote, a checker verifies, and the loop decides whether to try again.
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
  - {id: end, type: end}

edges:
  - {from: start, to: answer}
  - {from: answer, to: vote}
  - {from: vote, to: check}
  - {from: check, to: decide}
  - {from: decide, to: context, name: continue}
  - {from: decide, to: end, name: exit}
  - {from: context, to: answer}
