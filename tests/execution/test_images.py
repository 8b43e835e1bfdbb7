import json

import pytest
from langchain_core.language_models import FakeListLLM

from react_agent import CostBasedTermination
from react_agent.testing import action, answer
from tests.agents import own, own_native
from tests.server import Reply

PIXELS = "iVBORw0KGgo" + "A" * 400_001
URL = f"data:image/png;base64,{PIXELS}"
TEXT = {"type": "text", "text": "The chart."}
FORMS = [
    {"type": "image", "base64": PIXELS, "mime_type": "image/png"},
    {"type": "image_url", "image_url": {"url": URL}},
    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}},
]


def chart_tool(result):
    def chart(query: str):
        """Draw a chart."""
        return result

    return chart


def images(request):
    """The images in a request. None may be in a tool message, where OpenAI refuses them."""
    found = []
    for message in request["messages"]:
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "image_url":
                assert message["role"] == "user"
                found.append(block["image_url"]["url"])
    assert json.dumps(request).count(PIXELS) == len(found)
    return found


@pytest.mark.parametrize("image", FORMS)
@pytest.mark.parametrize("build", [own, own_native])
def test_a_tools_image_goes_to_the_model_as_an_image(server, build, image):
    step = action("chart", "x") if build is own else Reply(calls=[("chart", {"query": "x"})])
    server.script = [step, step, answer("Rising")]
    cap = CostBasedTermination(5)
    record = build(server.model(), [chart_tool([TEXT, image])], termination=cap).invoke("?").record
    assert record.reason == "final_answer"
    assert record.steps[0].observation == "The chart.\n[image]"
    assert [images(request) for request in server.requests] == [[], [URL], [URL, URL]]
    assert "same call before" in json.dumps(server.requests[-1])


@pytest.mark.parametrize("prompt", [None, "Tools: {tools}\nAnswer this: {input}"])
def test_a_question_may_hold_an_image(server, prompt):
    server.script = [answer("Rising")]
    record = own(server.model(), [], prompt=prompt).invoke({"input": [TEXT, FORMS[0]]}).record
    assert (record.input, images(server.requests[0])) == ("The chart.\n[image]", [URL])


def test_a_model_that_takes_no_images_gets_a_note():
    prompts = []

    class Plain(FakeListLLM):
        def _call(self, prompt, *args, **kwargs):
            prompts.append(prompt)
            return super()._call(prompt, *args, **kwargs)

    model = Plain(responses=[action("chart", "x"), answer("Unknown")])
    own(model, [chart_tool([TEXT, FORMS[0]])]).invoke("?")
    assert "cannot see images" in prompts[-1] and PIXELS not in prompts[-1]


def test_data_that_only_looks_like_a_block_stays_data(server):
    hits = [{"type": "image", "url": "https://example.com/a.png", "title": "A"}]
    server.script = [action("chart", "x"), answer("One")]
    record = own(server.model(), [chart_tool(hits)]).invoke("?").record
    assert json.loads(record.steps[0].observation) == hits
