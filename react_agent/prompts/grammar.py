"""The text protocol as GBNF grammars, to which llama.cpp can hold a model's reply.

They fix a reply's form, and end it with its action. Names and values are left free. A wrong one
goes back to the model, whereas a model that is denied the name it wants calls some other tool.

They must allow every harmless habit too, such as a line break after the input, or an answer after
`Action:`. A model that may not end where it wants to runs on until its token limit.
"""

ANSWER_GRAMMAR = 'root ::= "Final Answer:" .+'

STEP_GRAMMAR = r"""
root ::= confidence? thought? confidence? (action | no-action? answer)
answer ::= "Final Answer:" .+
no-action ::= "Action: " ("None" [^\n]* "\n"{1,2})?
confidence ::= "Confidence: " [0-9.%]{1,5} "\n"
thought ::= "Thought: " [^\n]+ "\n" "\n"?
action ::= "Action: " [^\n]{1,80} "\nAction Input: " (object | string) "\n"{0,2}
value ::= object | array | string | number | "true" | "false" | "null"
object ::= "{" space (string ":" space value ("," space string ":" space value)* space)? "}"
array ::= "[" space (value ("," space value)* space)? "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
space ::= (" " | "\n" " "{0,16})?
"""
