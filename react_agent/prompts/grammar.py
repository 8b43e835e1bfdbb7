"""The text protocol as a GBNF grammar, to which llama.cpp can hold a model's reply.

It fixes a reply's form and the names in it, and ends the reply with its action. It leaves values
free: a wrong one goes back to the model, whereas a forced one would be a guess that runs.
"""

import json
from collections.abc import Sequence

from langchain_core.tools import BaseTool

from react_agent.prompts.signatures import parameters

_ANSWER = '"Final Answer:" .+'
ANSWER_GRAMMAR = f"root ::= {_ANSWER}"

_RULES = r"""
root ::= confidence? ("Thought: " [^\n]{1,200} "\n" "\n"?)? confidence? step
confidence ::= "Confidence: " [0-9.%]{1,5} "\n"
input-label ::= "\nAction Input: "
value ::= object | array | string | number | "true" | "false" | "null"
object ::= "{" space (string ":" space value ("," space string ":" space value)* space)? "}"
array ::= "[" space (value ("," space value)* space)? "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
space ::= (" " | "\n" " "{0,16})?
"""


def reply_grammar(tools: Sequence[BaseTool]) -> str:
    """An optional thought, and then a call of one of these tools or a final answer."""
    calls = [f"{_literal(f'Action: {tool.name}')} input-label {_input(tool)}" for tool in tools]
    return f"{_RULES}step ::= {' | '.join([_ANSWER, *calls])}\n"


def _input(tool: BaseTool) -> str:
    schema = parameters(tool)
    names = [*schema.get("properties", ())]
    if not names or "__arg1" in names or schema.get("additionalProperties"):
        return "(object | string)"
    pairs = {name: f'{_literal(_literal(name))} ":" space value' for name in names}
    required = [pairs.pop(name) for name in names if name in schema.get("required", ())]
    optional = f"({' | '.join(pairs.values())})"
    listed = ' "," space '.join(required or [optional])
    if pairs:
        listed += f' ("," space {optional})*'
    return f'"{{" space ({listed} space){"" if required else "?"} "}}"'


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
