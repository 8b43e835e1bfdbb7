"""Finds what an output asserts, apart from what it only asks, supposes or fails to find."""

import re
import unicodedata
from dataclasses import dataclass

from react_agent.batch.graders.expected import marked_result

_MARKUP = re.compile(r"\*\*|__|`|\\[()\[\]]|\\text|^ *+[-*•#]++ +(?=\S)", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^ *+\d\d?[.)] ", re.MULTILINE)
_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]++")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Dr|St|Mt|vs)\.)\s++|(?<=。)|(?<=[!?])(?=[\u3040-\u9fff])|\n"
)
_BUT = r"\b(?:but|however|though)\b|但|不过|可是|;"
_REFUSAL = (
    r"(?:\bnot|n't|\bcannot|\bunable to|\bfailed to|\bno way to)(?: \w++){0,3}? "
    r"(?:know|find|determine|confirm|verify|tell|say|answer)\b|\bno (?:idea|information)\b"
    r"|\bfound no|不知道|不清楚|无法|没有?[找查]到|[找查]不到|未能"
)
_UNASSERTED = re.compile(
    rf"(?:{_REFUSAL}|(?:\bnot|n't) (?:sure|certain|clear)|\bun(?:sure|clear|known)\b|\bwhether\b"
    rf"|\bI doubt\b|(?:\bnot|n't) (?:think|believe)|不确定|不认为|是否|是不是)"
    rf"(?:(?!{_BUT}|, ?(?:so|it|I)\b).)*+"
    r"|(?:\b(?:if|although|unless|suppose|(?:search|look)(?:ed|ing)? (?:for|up)|need to|let me"
    r"|(?:many|some|people|might|may|often|first|initially) (?:\w++ )?"
    r"(?:think|thought|say|believe))\b"
    rf"|如果|假如|虽然|以为|有人[说认])(?:(?!{_BUT})[^,])*+",
    re.IGNORECASE,
)
_ANSWER_LABEL = re.compile(
    r"(?:\banswer(?: to [^.:,]{1,40}?)?(?: (?:is|would be|should be|must be)\b ?:?|\"? ?:)"
    r"|答案(?:应该)?[是为:]:?|答:)\s*+(?!as follows|below|如下)",
    re.IGNORECASE,
)
_DENIED_LABEL = re.compile(r"(?:wrong|incorrect|错误的?) ?\Z", re.IGNORECASE)
_CORRECTION = re.compile(
    r"\b(?:actually|wait|correction|instead|sorry)\b|其实|不对|更正", re.IGNORECASE
)
_COMPLETE = re.compile(
    r"[.!?。)\"]\s*+\Z|(?:\b(?:is|are|was|were|has|have|equals)\b|[=:是有为]|等于) ?\S"
    r"|\A\W*+\w{1,3}\Z|\A(?:[!-~]++ ?){1,3}\Z"
)

TURN = re.compile(
    r"\b(?:so(?! (?:far|much|many))|therefore|thus|hence|but|however|actually|instead|wait)\b"
    r"|所以|因此|但|其实|而是|实际上",
    re.IGNORECASE,
)
"""A word after which an output draws its conclusion, or changes its mind."""

DENIAL = (
    r"(?:\b(?:not|never|nor|neither|cannot|no longer)\b|n't\b"
    r"|不是|并非|不在|不叫|不为|不等于|而非|没有)"
)


class AmbiguousOutputError(Exception):
    """The output could be read as right and as wrong, so its row is left ungraded."""


@dataclass(frozen=True)
class Conclusion:
    sentences: list[str]
    is_labelled: bool
    """Whether the output calls this its answer, as in "the answer is"."""
    is_withdrawn: bool
    """Whether the output says in the end that it has no answer."""
    before_label: str = ""
    may_be_cut_off: bool = False
    """Whether its last sentence, unlike the one before, has no end and states nothing outright."""

    @property
    def text(self) -> str:
        return "\n".join(self.sentences)


def plain_text(text: str) -> str:
    """The text without accents, full-width forms, curly quotes and Markdown."""
    text = re.sub(r"[⁻²³⁰¹⁴-⁹]+", r"^\g<0>", text)
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    text = unicodedata.normalize("NFC", text).translate(str.maketrans("’‘“”−⁄", "''\"\"-/"))
    if len(_LIST_NUMBER.findall(text)) > 1:
        text = _LIST_NUMBER.sub("", text)
    return _MARKUP.sub("", text).strip()


def conclusion_of(output: str) -> Conclusion:
    """The answer that the output labels last, or else every sentence that it asserts."""
    output = output.rpartition("</think>")[2].strip()
    if result := marked_result(output):
        return Conclusion([plain_text(result)], is_labelled=True, is_withdrawn=False)
    text = re.sub(r":\s++", ": ", plain_text(output))
    said = [one for one in _SENTENCE_END.split(text) if one.strip()]
    is_withdrawn = bool(re.search(_REFUSAL, TURN.split(text)[-1], re.IGNORECASE))
    sentences = [_UNASSERTED.sub("", one).strip() for one in said if not one.endswith("?")]
    sentences = [one for one in sentences if one.strip(" .,。")]
    for at in reversed(range(len(sentences))):
        *before, answer = _ANSWER_LABEL.split(sentences[at])
        if before and answer.strip(" .。") and not _DENIED_LABEL.search(before[-1]):
            corrections = filter(_CORRECTION.search, sentences[at + 1 :])
            return Conclusion([answer, *corrections], True, False, "\n".join(sentences[:at]))
    may_be_cut_off = len(said) > 1 and not _COMPLETE.search(said[-1])
    return Conclusion(sentences, False, is_withdrawn, may_be_cut_off=may_be_cut_off)
