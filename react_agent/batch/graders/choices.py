"""Decides whether a conclusion makes the expected choice: yes or no, or a lettered option."""

import re

from react_agent.batch.graders.conclusion import DENIAL, TURN, Conclusion

_YES = "yes|true|correct|是的?|对的?|正确|有|会|能|可以"
_NO = "no|false|incorrect|不是?|不是的|否|不对|错误?|不正确|没有|不会|不能|不可以"
_VERDICT = re.compile(
    r"(?:\A|(?<=[\n,;:\"])|\b(?:is|so|say|but|or|and)\b|(?<=[是或])|所以) ?"
    rf"(?:(?P<no>{_NO}|it is not|it isn't|not true|not correct)|{_YES}|it is)"
    r"(?= ?(?:[.,;:!。\"\n(–—]|- |\Z|或|(?:or|and|it|because)\b))",
    re.IGNORECASE,
)

OPTION = re.compile(r"\(?([A-Ja-j])[.)]?")
# A letter that is not part of a word, an abbreviation or a unit.
_LETTER = re.compile(r"(?<![a-zà-ž\d'’.°-])[a-j](?![a-zà-ž\d'’-]|\.[a-z])", re.IGNORECASE)
_NEXT_WORD = re.compile(r" +(?!(?:is|was|seems|and|or|because|since)\b)[\"“]?\w")
_MARKUP = r"[\s:*_(\[{\"']*\Z"
_SENTENCE_START = re.compile(rf"(?:\A|[.!?\n]){_MARKUP}")
_CONCLUSION = re.compile(
    rf"(?:answer(?: is| would be)?|correct \w+ is|\bso|therefore,?|thus,?|boxed|答案是?)"
    rf"(?: option)?{_MARKUP}",
    re.IGNORECASE,
)
_REJECTION = re.compile(rf"(?:\bnot|n['’]t|\bnor|\bthan)(?: option)?{_MARKUP}", re.IGNORECASE)
_LABEL_END = re.compile(r"[*_]*(?:[.):\n]|,(?! *\w\b)| +(?:[-–—(]|is correct|because))")
_CONTEXT = 40


def truth_of(answer: str) -> bool | None:
    """What the answer says, if it is only a yes or a no."""
    found = re.fullmatch(
        r"(?:(yes|true|是的?|对|正确)|no|false|不是|否|不对|错误?)[.。]?", answer.lower()
    )
    return found and bool(found[1])


def gives_truth(conclusion: Conclusion, expected: bool, question: str) -> bool | None:
    """`None` if the conclusion says both yes and no, or makes a statement and says neither."""
    text = conclusion.text
    verdicts = list(_VERDICT.finditer(TURN.split(text)[-1])) or list(_VERDICT.finditer(text))
    # In "False. The answer is 12.", the label is on the correction.
    verdicts = verdicts or list(_VERDICT.finditer(conclusion.before_label))
    said = {not verdict["no"] for verdict in verdicts}
    if len(said) != 1:
        return None if said or (text and not conclusion.is_withdrawn) else False
    opening = TURN.split(conclusion.sentences[0])[0]
    if said == {True} and re.search(DENIAL, opening) and not re.search(DENIAL, question):
        return None  # As in "Yes, a whale is not a fish."
    return said == {expected}


def gives_option(conclusion: Conclusion, letter: str) -> bool | None:
    """`None` if the option is one of several that the conclusion puts forward."""
    chosen = _chosen_options(("Answer: " if conclusion.is_labelled else "") + conclusion.text)
    return None if chosen > {letter.upper()} else chosen == {letter.upper()}


def _chosen_options(output: str) -> set[str]:
    """The letter that the output concludes with or opens with, or else all that it puts forward."""
    named: set[str] = set()
    concluded = opening = None
    for found in _LETTER.finditer(output):
        letter, start = found[0], found.start()
        before = output[max(start - _CONTEXT, 0) : start]
        may_be_a_word = letter in "aiI" or (letter == "A" and _SENTENCE_START.search(before))
        if (may_be_a_word and _NEXT_WORD.match(output, found.end())) or _REJECTION.search(before):
            continue
        named.add(letter.upper())
        if _CONCLUSION.search(before) and not output.startswith((" or ", " and "), found.end()):
            concluded = letter
        elif not before.strip(" *_([\n") and _LABEL_END.match(output, found.end()):
            opening = letter
    chosen = concluded or opening
    return {chosen.upper()} if chosen else named
