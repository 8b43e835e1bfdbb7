"""The reasons why a reply cannot be used, and the feedback that the model gets for each."""

from enum import Enum, auto
from typing import Literal

from react_agent.parsing.literals import MAX_CALLS, MAX_DEPTH
from react_agent.parsing.signatures import Signature

Language = Literal["en", "zh"]


class Fault(Enum):
    """Why a reply cannot be used."""

    EMPTY = auto()
    ONLY_REASONING = auto()
    NO_STEP = auto()
    EMPTY_ANSWER = auto()
    MISSING_INPUT = auto()
    BROKEN_INPUT = auto()
    SINGLE_BACKSLASH = auto()
    UNREADABLE_CALL = auto()
    TOO_MANY_CALLS = auto()
    TOO_DEEP = auto()


class UnusableReplyError(Exception):
    """Raised for a reply that cannot be used. `tool` is the tool that it named, if any."""

    def __init__(self, fault: Fault, tool: Signature | None = None) -> None:
        super().__init__(fault, tool)
        self.fault = fault
        self.tool = tool


_EN_FORMAT = (
    'To use a tool, write "Action: <tool name>" and on the next line "Action Input: <input>". '
    'To answer, write "Final Answer: <answer>".'
)
_ZH_FORMAT = (
    "要使用工具，请写“Action: <工具名>”，并在下一行写“Action Input: <输入>”。"
    "要作答，请写“Final Answer: <答案>”。"
)
_FEEDBACK: dict[Language, dict[Fault, str]] = {
    "en": {
        Fault.EMPTY: f"Your reply was empty. {_EN_FORMAT}",
        Fault.ONLY_REASONING: f"Write your step after </think>, not inside it. {_EN_FORMAT}",
        Fault.NO_STEP: f"Your reply had no action and no final answer. {_EN_FORMAT}",
        Fault.EMPTY_ANSWER: 'Your final answer was empty. Write "Final Answer: <answer>".',
        Fault.MISSING_INPUT: (
            'Your action had no input. Write "Action: {tool}" '
            'and on the next line "Action Input: {input}".'
        ),
        Fault.BROKEN_INPUT: (
            'Your action was cut off or malformed. Write "Action: {tool}" '
            'and on the next line "Action Input: {input}". '
            "JSON must be complete, with one plain value for each key."
        ),
        Fault.SINGLE_BACKSLASH: (
            "A backslash in your input was read as an escape, such as a tab or a line break. "
            r"Write each backslash twice, as in C:\\temp\\new.txt. "
            "If you did mean a tab or a line break, put a space before it."
        ),
        Fault.UNREADABLE_CALL: (
            "That reply could not be used. Call a tool with valid arguments, or give your answer."
        ),
        Fault.TOO_MANY_CALLS: f"No call was made. Make at most {MAX_CALLS} calls in one reply.",
        Fault.TOO_DEEP: f"No call was made. Nest arguments at most {MAX_DEPTH} levels deep.",
    },
    "zh": {
        Fault.EMPTY: f"你的回复是空的。{_ZH_FORMAT}",
        Fault.ONLY_REASONING: f"请把步骤写在 </think> 之后，不要写在里面。{_ZH_FORMAT}",
        Fault.NO_STEP: f"你的回复里既没有行动，也没有最终答案。{_ZH_FORMAT}",
        Fault.EMPTY_ANSWER: "你的最终答案是空的。请写“Final Answer: <答案>”。",
        Fault.MISSING_INPUT: (
            "你的行动缺少输入。请写“Action: {tool}”，并在下一行写“Action Input: {input}”。"
        ),
        Fault.BROKEN_INPUT: (
            "你的行动不完整或格式有误。请写“Action: {tool}”，并在下一行写“Action Input: {input}”。"
            "JSON 必须完整，且每个键只有一个字面值。"
        ),
        Fault.SINGLE_BACKSLASH: (
            "输入中的反斜杠被当成了制表符、换行等转义字符。"
            r"请把每个反斜杠写两次，例如 C:\\temp\\new.txt。"
            "如果确实需要制表符或换行，请在它前面加一个空格。"
        ),
        Fault.UNREADABLE_CALL: "这条回复无法使用。请用有效的参数调用工具，或者给出答案。",
        Fault.TOO_MANY_CALLS: f"没有执行任何调用。一条回复最多只能有 {MAX_CALLS} 个调用。",
        Fault.TOO_DEEP: f"没有执行任何调用。参数最多只能嵌套 {MAX_DEPTH} 层。",
    },
}
_PLACEHOLDERS = {"en": ("<tool name>", "<input>"), "zh": ("<工具名>", "<输入>")}
_TOOL_LIST = {"en": " The tools are: {}.", "zh": "可用的工具：{}。"}


def format_instructions(language: Language) -> str:
    """Tell the model how to write an action and how to write an answer."""
    return _EN_FORMAT if language == "en" else _ZH_FORMAT


def feedback_for(error: UnusableReplyError, names: tuple[str, ...], language: Language) -> str:
    """Tell the model what was wrong with its reply and how to write it correctly."""
    note, tool = _FEEDBACK[language][error.fault], error.tool
    if tool is None or error.fault is Fault.SINGLE_BACKSLASH:
        return note
    any_tool, any_input = _PLACEHOLDERS[language]
    if tool.name not in names:
        tool_list = _TOOL_LIST[language].format(", ".join(names)) if names else ""
        return note.format(tool=any_tool, input=any_input) + tool_list
    if tool.parameters and not tool.takes_text:
        any_input = "{" + ", ".join(f'"{name}": ...' for name in tool.parameters) + "}"
    return note.format(tool=tool.name, input=any_input)
