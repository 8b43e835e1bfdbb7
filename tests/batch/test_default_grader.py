import pytest

from react_agent.batch.graders.conclusion import AmbiguousOutputError
from react_agent.batch.graders.default import grade_conclusion

GSM8K = "She has 9 * 2 = <<9*2=18>>18 left.\n#### 18"

# The expected answer, and outputs that are right, wrong and ambiguous.
CASES = [
    ("Tuesday", ["We close on Tuesdays."], ["Not on Tuesdays.", "On Sundays."], []),
    ("cherry tree", ["A cherry tree"], ["Apple trees", "Cherries"], ["They are cherry trees."]),
    ("boxes", ["In boxes"], ["In bags"], ["In a box"]),
    ("William", ["William"], ["Wilma"], ["It was Williams."]),
    (
        "Paris",
        [
            "It is PARIS!",
            "**Paris**, France",
            "It is Paris, not Lyon.",
            "It is not Lyon; it is Paris.",
            "Paris is the capital, but Lyon is lovely.",
            "I'm not sure, but I think it's Paris.",
            "Many think it is Lyon, but it is Paris.",
            "I looked it up. The capital is Paris. It lies on the Seine.",
            "Lyon is large. Final answer: Paris",
            '{"answer": "Paris", "sure": true}',
        ],
        [
            "It is not Paris; it is Lyon",
            "I could not find out whether Paris is the capital",
            "Paris is not the capital.",
            "Paris is large. The answer is Lyon.",
            "Is it Paris? I do not know.",
            "I don't think it is Paris.",
            "I searched for Paris but found nothing.",
            "Lyon, rather than Paris.",
            "<think>Paris</think>Lyon",
            "Parisian",
        ],
        [
            "Either Paris, Lyon or Nice",
            "Lyon or Paris",
            "Paris, Lyon, Nice",
            "Paris is large, but the capital is Lyon.",
            "The capital is Lyon. Paris is in the north.",
            "Paris is a city. I could not find the capital.",
            "The answer is Paris. Actually, it is Lyon.",
        ],
    ),
    (
        "北京",
        ["答案是北京。", "不是上海，而是北京。", "中国的首都是北京，它在北方。"],
        ["不是北京，是上海。", "我无法确定是不是北京。", "北京很大，答案是上海。"],
        ["北京或上海", "北京、上海、广州"],
    ),
    ("São Paulo", ["Sao Paulo"], ["Paulo Coelho"], ["Paulo"]),
    ("The Beatles", ["Beatles", "It was by the Beatles."], ["The Who"], []),
    ("Sudan", [], ["South Sudan"], []),
    ("C++", ["It is C++."], ["C#"], []),
    ("Apollo 11", ["Apollo Eleven"], ["Apollo 1", "Apollo 111"], []),
    ("张三", ["是张三。"], ["张三十"], []),
    (
        "no",
        ["No.", "No, it is a mammal.", "The answer is no.", "False", "It is not.", "不是。"],
        ["I do not know. No tool answered.", "Yes, there is no doubt.", "是的。"],
        ["Yes and no.", "Nothing", "No tool is needed.", "Yes, a whale is not a fish."],
    ),
    (
        "是",
        ["是的，它是。", "Yes", "对。", "答案是：是"],
        ["不是。", "不，它不是。", "我不知道。"],
        [],
    ),
    (
        "110",
        [
            "25 * 4 + 10 = 110",
            "25 times 4 plus 10 is 110.",
            "25 * 4 = 100, and 100 + 10 = 110.",
            "The first part is 100, so the answer is 110",
            "It is 110, not 120.",
            "110. I added 10 to 100.",
            "One hundred and ten",
            "It had 110 members in 2020.",
            "The answer is 110 (100 and 10 more).",
            "一共一百一十个。",
            "110.00000000000001",
        ],
        [
            "The first part is 110, so the answer is 120",
            "110 + 10 = 120",
            "1100",
            "110.5",
            "-110",
            "It is not 110.",
            "More than 110",
            "110 thousand",
            "100-110",
            "先得到110，所以答案是120。",
        ],
        ["110 or 120", "The answer is 110 or 120", "Between 110 and 120", "110, but it may be 120"],
    ),
    (
        "3500000",
        ["3.5 million", "three point five million", "350万", "三百五十万", "3.5e6"],
        ["3.5"],
        [],
    ),
    ("35000", ["三点五万", "三万五"], ["三点五"], []),
    ("3.5 million", ["$3,500,000"], ["3.5 billion"], []),
    (
        "0.5",
        ["50%", "1/2", "one half", ".5", "百分之五十", "二分之一", "½"],
        ["0.54", "5%", "0.5%"],
        [],
    ),
    ("50%", ["50 percent", "0.5", "50"], ["5%"], []),
    (
        "12",
        ["twelve", "Twelve.", "a dozen", "一年有十二个月。", "答案是twelve"],
        ["twenty", "1/2"],
        [],
    ),
    ("1", ["One.", "It has one moon."], ["No one knows."], []),
    ("3", ["三角形有三条边。", "I counted. It has 3 sides"], ["它是三角形。"], []),
    ("2", ["I counted. 2"], ["We divide 2 by 7."], ["We write it out. Now we take 2 from the"]),
    ("-5", ["minus five", "零下五度", "−5"], ["5"], []),
    ("1200", ["It is 1,200.0 m."], [], []),
    ("3.14", ["3.14159"], ["3.1", "3.15"], []),
    ("2/3", ["two-thirds", "0.667"], ["0.7"], []),
    ("5 km", ["5 kilometres", "5", "五千米", "5 km (3.1 miles)"], ["5 miles"], []),
    ("1969", ["On July 20, 1969."], ["1968"], []),
    (GSM8K, ["$18", r"9 and 2 give \boxed{18}"], ["9", "180"], []),
    (r"So we get $\boxed{\frac{1}{2}}$.", [r"\frac{1}{2}", "0.5"], ["2"], []),
    ('["Bombay", "Mumbai"]', ["Mumbai", "Bombay or Mumbai"], ["Delhi"], []),
    ("['Bombay' 'Mumbai' '']", ["Mumbai"], ["Delhi"], []),
    ('{"text": ["Mumbai"], "answer_start": [7]}', ["Mumbai"], ["7"], []),
    ("[1, 2, 3]", ["1, 2, 3"], ["3, 1, 2", "123"], []),
    (
        "A",
        ["A", "a", "(A) a lung", "**A**", "It's A, not B.", "A is correct.", "答案是A。"],
        ["It is a lung, so B.", "A lung. B", "The answer is a lung."],
        ["A or B", "A, B or C"],
    ),
    (
        "(B)",
        ["I think B.", "B, since A is a gill", "A is wrong, so the answer is B", "b, e.g. air"],
        ["B is tempting, but the answer is C.", "Not B", "Blood", "I cannot tell if it is B."],
        [],
    ),
    ("K", ["Its symbol is K."], ["Kelvin"], []),
]


def grade(output, expected, question=""):
    try:
        return grade_conclusion(output, expected, question=question)
    except AmbiguousOutputError:
        return None


@pytest.mark.parametrize(("expected", "right", "wrong", "ambiguous"), CASES)
def test_the_conclusion_is_graded(expected, right, wrong, ambiguous):
    wanted = dict.fromkeys(right, True) | dict.fromkeys(wrong, False) | dict.fromkeys(ambiguous)
    assert {output: grade(output, expected) for output in wanted} == wanted


@pytest.mark.parametrize(
    ("question", "expected", "output", "wanted"),
    [
        ("How many legs have 3 cats?", "12", "3 cats have 12 legs.", True),
        ("How many legs have 3 cats?", "3", "3 cats have 12 legs.", False),
        ("Which is larger, Mars or Venus?", "Venus", "Venus is larger than Mars.", True),
        ("Which is larger, Mars or Venus?", "Venus", "Mars is larger than Venus.", False),
        ("Which is larger, Mars or Venus?", "Venus", "Venus is smaller than Mars.", None),
        ("Which gas do plants absorb?", "CO2", "Plants absorb oxygen. They emit CO2.", None),
        ("法国的首都是哪里？", "巴黎", "法国的首都是里昂，巴黎在北方。", None),
        ("甲比乙重。谁最轻？", "乙", "乙比甲重。", None),
        ("甲比乙重。谁最轻？", "乙", "乙最轻。", True),
        ("Al is older than Bo. Who is younger?", "Bo", "Bo is a person.", None),
        ("Al is older than Bo. Who is younger?", "Bo", "It is Bo.", True),
        ("Is the cup or the jar on top?", "jar", "The cup is on top of the jar.", None),
        ("猫和狗哪个更快？", "猫", "猫更快，狗也更快。", None),
        ("车是红色的。车是什么颜色？", "红色", "车是红色的。", True),
        ("Which is first, Al or Bo?", "Bo", "Bo is the correct answer.", True),
        ("Who wrote it?", "Tolkien", "It was written by J.R.R. Tolkien.", True),
        ("True or false: 2 * 2 is 5.", "false", "False. The correct answer is 4.", True),
        ("法国的首都是哪里？", "巴黎", "Paris", None),
        ("Who wrote Hamlet?", "Shakespeare", "Hamlet was written by William Shakespeare.", True),
    ],
)
def test_the_question_tells_an_answer_from_what_is_repeated(question, expected, output, wanted):
    assert grade(output, expected, question) is wanted


@pytest.mark.parametrize(
    "piece", ["1", "1 ", "not ", "so 2, ", "A, ", "Paris ", " ", "九", "(", "if "]
)
def test_a_long_and_repetitive_output_does_not_pass(piece):
    for expected in ("7", "Rome", "B"):
        assert not grade(piece * 5_000, expected)
