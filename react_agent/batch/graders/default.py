"""The default grader, which compares an output's conclusion with the expected answer."""

from dataclasses import replace

from react_agent.batch.graders.choices import OPTION, gives_option, gives_truth, truth_of
from react_agent.batch.graders.conclusion import (
    AmbiguousOutputError,
    Conclusion,
    conclusion_of,
    plain_text,
)
from react_agent.batch.graders.expected import accepted_answers
from react_agent.batch.graders.phrases import gives_phrase
from react_agent.batch.graders.quantities import Quantity, gives_quantity


def grade_conclusion(output: str, expected: str, *, question: str = "") -> bool:
    """Whether the output concludes with an accepted answer, in English or Chinese.

    Raises `AmbiguousOutputError` if it could be read either way. The question helps to tell an
    answer from what the output only repeats.
    """
    answers = [plain_text(answer) or answer for answer in accepted_answers(expected.strip())]
    if plain_text(output).casefold() in map(str.casefold, answers):
        return True
    conclusion, question = conclusion_of(output), plain_text(question)
    grade = _grade(conclusion, answers, question)
    if grade and conclusion.may_be_cut_off:
        finished = replace(conclusion, sentences=conclusion.sentences[:-1])
        grade = _grade(finished, answers, question) or None
    if grade is None or (grade and conclusion.is_withdrawn):
        raise AmbiguousOutputError("The output has no one reading.")
    return grade


def _grade(conclusion: Conclusion, answers: list[str], question: str) -> bool | None:
    grades, phrases = [], []
    for answer in answers:
        if option := OPTION.fullmatch(answer):
            grades.append(gives_option(conclusion, option[1]))
        elif (truth := truth_of(answer)) is not None:
            grades.append(gives_truth(conclusion, truth, question))
        elif quantity := Quantity.parse(answer):
            grades.append(gives_quantity(conclusion, quantity, question))
        else:
            phrases.append(answer)
    if phrases:
        grades.append(gives_phrase(conclusion, phrases, question))
    return any(grades) or (None if None in grades else False)
