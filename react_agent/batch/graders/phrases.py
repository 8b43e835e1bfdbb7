"""Decides whether a conclusion gives the expected name or phrase."""

import re

from react_agent.batch.graders.conclusion import DENIAL, TURN, Conclusion
from react_agent.batch.graders.numerals import in_digits

_HAN = r"\u3040-\u9fff"
_LETTER = rf"[^\W\d_{_HAN}]"
_TOKEN = re.compile(rf"\d++(?:\.\d++)?|[{_HAN}]|{_LETTER}++[+#]*+")
_ANSWER = "\ue000"  # Stands for each mention of an accepted answer.
_COMMON_WORDS = (
    "a an the it its this that there these those he she they his her their i we you is are was "
    "were be of in on at to for by and or what which who whom when where how does do did has have "
    "yes no correct answer 的 是 了 什 么 哪 个 谁 吗 在"
)
_COMMON = frozenset(_COMMON_WORDS.split())
_NAME = r"[A-Z][\w'-]*+"
_ARTICLE = r"(?:(?:the|an?|in|maybe|perhaps|possibly) )*+"

_DISMISSED = re.compile(
    rf"(?:{DENIAL}|\b(?:instead of|rather than|unlike|except|near|(?:north|south|east|west) of)\b)"
    rf"(?! only| just)[^,;:.\n{_ANSWER}]{{0,25}}+{_ANSWER}"
    rf"|(?-i:\b(?:New|North|South|East|West)) {_ANSWER}"
    rf"|{_ANSWER}\"? ?(?:(?:is|was|are|were)(?: not|n't| never| no longer| wrong| incorrect)"
    r"|不是|并非|是错)",
    re.IGNORECASE,
)
_IN_A_LIST = re.compile(
    rf"{_ANSWER}\"?(?:,? or |或者?|还是|[/、和])(?!{_ARTICLE}{_ANSWER})"
    rf"|(?<![{_ANSWER},])(?:,? or {_ARTICLE}|或者?|还是|[/、和]){_ANSWER}"
    rf"|{_ANSWER} and {_NAME}(?! (?:is|was|has))|\b{_NAME},? and {_ANSWER}"
    rf"|[Ee]ither {_ARTICLE}{_ANSWER},"
    rf"|{_ANSWER}, {_NAME},? (?:or |and )?{_NAME}|\b{_NAME}, {_ANSWER},? (?:or |and )?{_NAME}"
    rf"|\b{_NAME}, {_NAME}, {_ANSWER}"
)
_COMPARED = re.compile(rf"(?:\bthan {_ARTICLE}|比){_ANSWER}")
_OWNER = re.compile(rf"\bof {_ARTICLE}{_ANSWER}|{_ANSWER}'s")
_COMPARISON = re.compile(r"\b(\w++) than\b|比.{1,10}?([大小多少高低长短快慢远近早晚轻重])")
_CLAUSE_END = re.compile(
    r"[;,] ?(?=which\b|while\b|whereas\b|and\b|it\b)|(?<=[\u3040-\u9fff]),|,(?=[\u3040-\u9fff])|;"
)
_PREDICATE = re.compile(rf"(?:\b(?:is|was|are|were|be|by)|'s) (?:\w++ly )?(?:the )?({_NAME})")
_SUBJECT = re.compile(rf"(?:\A|\s)({_NAME}) (?:is|was)\b(?! not)|\A({_NAME})\W*+\Z")
_ASKING = re.compile(
    r"(?:\b(?:who|whom|which|what|where|when)\b|谁|哪(?!里))([^,:;?.。]*+)"
    r"|(?<![^,:;?.。])([^,:;?.。]*?)(?:什么|哪里)",
    re.IGNORECASE,
)


def gives_phrase(conclusion: Conclusion, answers: list[str], question: str) -> bool | None:
    """`None` if the conclusion names an accepted answer, but may be putting another forward."""
    mention = re.compile("|".join(map(_pattern, sorted(answers, key=len)[::-1])), re.IGNORECASE)
    text = _DISMISSED.sub(" not ", mention.sub(_ANSWER, in_digits(conclusion.text)))
    if _ANSWER not in text:
        said = _words(text)
        wanted = [_words(in_digits(answer)) for answer in answers]
        is_near = said and any(said < one or _differs_in_number(one, said) for one in wanted)
        scripts = {bool(re.search(f"[{_HAN}]", one)) for one in answers}
        is_foreign = said and bool(re.search(f"[{_HAN}]", text)) not in scripts
        # "Shakespeare" may do for "William Shakespeare", and "Moscow" for "莫斯科".
        return None if is_near or (is_foreign and not conclusion.is_withdrawn) else False
    question = in_digits(question)
    comparison = _COMPARISON.search(text)
    is_as_asked = comparison and (comparison[1] or comparison[2]) in question
    if _ANSWER not in _COMPARED.sub("", text):  # It only loses a comparison.
        return False if is_as_asked else None
    if _IN_A_LIST.search(text):
        return None
    text = re.sub(
        rf"\b(?:{_NAME}(?:\. ?| )){{1,3}}{_ANSWER}", _ANSWER, text
    )  # A first name, or a title.
    clauses = [one.strip() for line in text.split("\n") for one in _CLAUSE_END.split(line)]
    naming = [at for at, clause in enumerate(clauses) if _ANSWER in clause]
    asked = _words(question)
    if mention.search(question) and not conclusion.is_labelled:
        point = _point_of(mention.sub("", question))
        making = [one for one in clauses if _words(one) & point and _makes_point(one, point)]
        if any(_ANSWER not in one and not re.search(DENIAL, one) for one in making):
            return None
        if not any(_makes_point(clauses[at], point) for at in naming) or _OWNER.search(text):
            return None
    last_turn = TURN.split("\n".join(clauses[naming[-1] :]))[-1]
    if _ANSWER not in last_turn and _names_another(last_turn, asked, _PREDICATE):
        return None
    if _ANSWER in last_turn and TURN.search(clauses[naming[-1]]):
        return True
    first = clauses[naming[0]]
    if (
        _names_another(first.partition(_ANSWER)[0], asked, _PREDICATE)
        and not conclusion.is_labelled
    ):
        return None
    # The clause that repeats the most of the question is the one that answers it.
    relevance = max(len(asked & _words(clauses[at])) for at in naming)
    for at, clause in enumerate(clauses):
        if _ANSWER in clause or re.search(DENIAL, clause):
            continue
        overlap, is_earlier = len(asked & _words(clause)), at < naming[0]
        is_rival = _names_another(clause, asked, _PREDICATE) or (
            is_earlier and _names_another(clause, asked, _SUBJECT)
        )
        if (is_earlier and (is_rival or overlap > relevance)) or (is_rival and overlap > relevance):
            return None
    return True


def _pattern(answer: str) -> str:
    """Matches the answer's words as whole words, with any punctuation between them."""
    answer = in_digits(answer)
    tokens = _TOKEN.findall(re.sub(r"\A(?:the|an?) (?=\w)", "", answer, flags=re.IGNORECASE))
    if not tokens:
        return re.escape(answer)
    edges = [
        "" if re.match(rf"[{_HAN}]", token) else r"\d" if token[0].isdigit() else _LETTER
        for token in (tokens[0], tokens[-1])
    ]
    start = f"(?<!{edges[0]})" if edges[0] else ""
    end = rf"(?:(?<=day)s)?(?!{edges[1]}|[+#]|\.\d)" if edges[1] else ""  # As in "on Mondays".
    return start + r"(?:(?<!\d)|(?!\d))[\W_]{0,4}".join(map(re.escape, tokens)) + end


def _words(text: str) -> set[str]:
    return set(_TOKEN.findall(text.casefold())) - _COMMON


def _differs_in_number(wanted: set[str], said: set[str]) -> bool:
    """Whether all the words were said, but for plurals. "Cats" may do, and "Williams" may not."""
    missing = wanted - said
    return bool(missing) and all(_forms(word) & said for word in missing)


def _forms(word: str) -> set[str]:
    plurals = {f"{word}s", f"{word}es", re.sub("y$", "ies", word)}
    return plurals | {word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)}


def _names_another(text: str, asked: set[str], place: re.Pattern[str]) -> bool:
    """Whether a name that the question does not have stands in that place."""
    return any(_words("".join(found.groups(""))) - asked for found in place.finditer(text))


def _point_of(question: str) -> set[str]:
    """The words that say what is asked, such as "oldest" in "Who is the oldest?"."""
    askings = _ASKING.findall(question)
    return _words("".join(askings[-1])) if askings else set()


def _makes_point(clause: str, point: set[str]) -> bool:
    """A name that the question has too is an answer only by itself, or with what was asked."""
    said = _words(clause)
    return not (said and point) or 2 * len(said & point) > len(point)
