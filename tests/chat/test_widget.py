"""Drives the widget in a real JupyterLab. The tests share one notebook and one kernel."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1">'
SETUP = '''
import asyncio, pathlib, threading, time
from react_agent import Chat, Price, ReActExecutor, load_model
from react_agent.testing import ScriptedModel, action, answer, tool_calls

def pay(to: str, amount: int = 100) -> str:
    """Pay somebody."""
    paid.append((to, amount))
    print("Paying", to)
    return f"Paid {to} {amount}."

def mail(text: str) -> str:
    """Send a message."""
    paid.append(text)
    return "Sent."

async def read(lines: int) -> str:
    """Read a long file."""
    print("Opening the file")
    return "\\n".join(f"Line {n}" for n in range(lines))

def wait_for(name: str) -> str:
    """Wait until a file exists."""
    while not pathlib.Path(name).exists():
        time.sleep(0.05)
    return "It is there."

def report() -> object:
    """Make a table and two plots."""
    import matplotlib.pyplot as plt, pandas as pd
    plt.figure(figsize=(2, 1)).gca().plot([1, 2])
    plt.show()
    table = pd.DataFrame({"name": ["<img src=x>", "**a**"], "n": [1, 2]})
    return table, table.plot.bar(y="n", figsize=(2, 1))

class Halting(ScriptedModel):
    def _stream(self, *args, **kwargs):
        yield from list(super()._stream(*args, **kwargs))[:-2]
        wait_for("gate")

class Refused(Exception):
    status_code = 403

def new_chat(*script, options={}, kind=ScriptedModel, **caps):
    global chat, model, paid
    model, paid = kind(script), []
    agent = ReActExecutor.from_llm(
        model, [pay, mail, read, wait_for, report], protocol="tools", require_approval=[pay, mail],
        prices={"scripted": Price(10, 10)}, **options,
    )
    chat = Chat(agent, **caps)
    return chat

BOB, EVE = ("pay", {"to": "Bob", "amount": 5}), ("pay", {"to": "Eve", "amount": 9000})
NEVER = ("wait_for", {"name": "never"})
"ready"
'''


class Widget:
    def __init__(self, notebook, source):
        self.notebook, self.output = notebook, notebook.run(source)
        self.root = self.output.locator(".ra-chat")
        self.box = self.root.get_by_placeholder("Ask something")
        self.edit = self.root.get_by_label("The call's input")

    def __call__(self, selector):
        return self.root.locator(selector)

    def button(self, name):
        return self.root.get_by_role("button", name=name)

    def say(self, text):
        expect(self.button("Send")).to_be_enabled()
        self.box.fill(text)
        self.box.press("Enter")

    def value_of(self, expression):
        output = self.notebook.run(f"print({expression}, end=' #')")
        expect(output).to_contain_text("#")
        return output.inner_text().strip().removesuffix(" #")


@pytest.fixture(scope="module")
def lab(notebook):
    expect(notebook.run(SETUP)).to_contain_text("ready")
    return notebook


@pytest.fixture
def show(lab):
    lab.clear()
    return lambda source: Widget(lab, source)


@pytest.fixture
def gate(lab):
    """A file that a cell or a tool can wait for."""
    path = lab.path.with_name("gate")
    path.unlink(missing_ok=True)
    yield path
    path.touch()


def test_a_double_click_decides_one_call_and_a_refusal_has_a_reason(show):
    chat = show("new_chat(tool_calls(BOB, EVE), 'Done.')")
    chat.say("Pay them")
    expect(chat(".ra-title")).to_contain_text("1 of 2")
    chat.button("Allow").dblclick(delay=80)
    expect(chat(".ra-title")).to_contain_text("2 of 2")
    expect(chat.edit).to_have_value('{"to": "Eve", "amount": 9000}')
    expect(chat.button("Refuse")).to_be_enabled()
    chat.root.get_by_label("Reason for refusing").press_sequentially("Too much\n")
    expect(chat(".ra-answer")).to_have_text("Done.")
    assert chat.value_of("paid, 'Too much' in model.calls[-1][-1].text") == "[('Bob', 5)] True"


def test_a_decision_from_a_second_view_cannot_reach_the_next_call(show, lab):
    chat = show("new_chat(tool_calls(BOB, EVE), 'Done.')")
    expect(Widget(lab, "chat").box).to_be_attached()
    chat.say("Pay them")
    allow = lab.page.locator("[data-part=allow]:visible")
    expect(allow).to_have_count(2)
    allow.evaluate_all("buttons => buttons.forEach(button => button.click())")
    expect(chat(".ra-title")).to_contain_text("2 of 2")
    chat.button("Refuse").click()
    expect(chat(".ra-answer")).to_have_text("Done.")
    assert chat.value_of("paid") == "[('Bob', 5)]"


def test_a_wrong_edit_keeps_the_prompt_open_and_a_right_one_is_marked(show):
    chat = show("new_chat(tool_calls(BOB, ('mail', {'text': 'Hi'})), 'Done.')")
    chat.say("Pay him")
    expect(chat(".ra-title")).to_contain_text("pay")
    for edit, problem in [
        ('{"to": "Bob", "amont": 7}', "amont: no such argument"),
        ('{"to": "Bob", "amount": "a lot"}', "amount"),
        ('{"to": "Bob", "amount": 7}', None),
        ('{"text": "Hello"', "not valid JSON"),
        ('{"text": "Hello"}', None),
    ]:
        expect(chat.button("Allow")).to_be_enabled()
        chat.edit.fill(edit)
        chat.button("Allow").click()
        if problem:
            expect(chat(".ra-problem")).to_contain_text(problem)
            expect(chat.edit).to_have_value(edit)
    expect(chat(".ra-answer")).to_have_text("Done.")
    expect(chat(".ra-step").first).to_contain_text('pay({"to": "Bob", "amount": 7}) edited')
    expect(chat(".ra-step").first).to_be_visible()
    assert chat.value_of("sorted(paid, key=str)") == "[('Bob', 7), 'Hello']"


def test_send_edit_and_stop_work_while_another_cell_runs(show, lab, gate):
    chat = show("new_chat(tool_calls(BOB), tool_calls(NEVER), 'Yes.')")
    expect(chat.box).to_be_visible()
    busy = lab.run("print('busy'); wait_for('gate')")
    expect(busy).to_contain_text("busy")
    chat.box.press_sequentially("What is 12 times 12?\n")
    expect(chat(".ra-question")).to_have_text("What is 12 times 12?")
    expect(chat.edit).to_be_visible()
    chat.edit.fill('{"to": "Bob", "amount": 7}')
    chat.button("Allow").click()
    expect(chat(".ra-status")).to_contain_text(re.compile(r"Running wait_for [1-9]\d* s"))
    chat.button("Stop").click()
    expect(chat(".ra-badge")).to_contain_text("cancelled")
    expect(chat.root.get_by_text("Paid Bob 7.")).to_be_visible()
    gate.touch()
    expect(busy).to_have_text(re.compile(r"busy\s*\S*\s*'It is there.'"))

    chat.say("Did you pay him?")
    expect(chat(".ra-answer")).to_have_text("Yes.")
    prompt = chat.value_of("[message.text for message in model.calls[-1]]")
    assert ("12 times 12" in prompt, "Paid Bob 7." in prompt) == (True, True)


def test_without_subshells_the_page_says_that_it_is_waiting(show, lab, gate):
    kernel = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
    hide = "{value: false, configurable: true}"
    lab.page.evaluate(f"void Object.defineProperty({kernel}, 'supportsSubshells', {hide})")
    chat = show("new_chat(tool_calls(NEVER), 'Back.')")
    chat.say("Wait")
    expect(chat(".ra-status")).to_contain_text("Running wait_for")
    lab.page.evaluate(f"delete {kernel}.supportsSubshells")
    expect(lab.run("print('busy'); wait_for('gate')")).to_contain_text("busy")
    chat.button("Stop").click()
    expect(chat(".ra-status")).to_contain_text("Waiting for the kernel")
    gate.touch()
    chat.button("Continue").click()
    expect(chat(".ra-answer")).to_have_text("Back.")


def test_a_used_up_budget_is_explained_and_a_continued_turn_shows_its_whole_cost(show):
    script = "tool_calls(('read', {'lines': 150})), 'Read.'"
    chat = show(f"new_chat({script}, options=dict(early_stopping_method='force'), max_calls=2)")
    chat.say("Read it")
    expect(chat(".ra-advice")).to_contain_text("budget of 2 calls")
    expect(chat(".ra-spending")).to_contain_text("2 of 2 calls")
    expect(chat.button("Continue")).to_be_hidden()
    chat.notebook.run("chat.max_calls, chat.max_cost = None, 0.5")
    expect(chat(".ra-spending")).to_contain_text("of $0.50")
    chat.button("Continue").click()
    expect(chat(".ra-answer")).to_have_text("Read.")
    spent = chat.value_of("f'${chat.usage.cost:.4f}'")
    expect(chat(".ra-card")).to_contain_text(spent)
    expect(chat(".ra-spending")).to_contain_text(f"Spent {spent} of")


def test_a_turn_that_raises_keeps_its_steps_or_gives_the_message_back(show):
    script = "OSError('down'), tool_calls(('read', {'lines': 1})), OSError('down again')"
    chat = show(f"new_chat({script}, options=dict(handle_model_errors=False))")
    chat.say("Read it")
    expect(chat(".ra-advice")).to_have_text("OSError: down")
    expect(chat.box).to_have_value("Read it")
    chat.button("Send").click()
    expect(chat(".ra-advice")).to_have_text("OSError: down again")
    expect(chat.root.get_by_text("Line 0")).to_be_visible()


def test_lines_focus_folds_prints_and_markdown(show, gate):
    calls = "tool_calls(('read', {'lines': 900})), tool_calls(('wait_for', {'name': 'gate'}))"
    reply = f"**Bold** {MARKUP} ![a](http://127.0.0.1:1/a.png) costs $5 or $6"
    chat = show(f"new_chat({calls}, {reply!r})")
    chat.box.fill(MARKUP)
    chat.box.press("Shift+Enter")
    chat.box.press_sequentially("two\n")
    expect(chat(".ra-status")).to_contain_text("Running wait_for")
    assert chat(".ra-question").inner_text() == f"{MARKUP}\ntwo"
    expect(chat.box).to_be_focused()
    expect(chat(".ra-step").first).to_contain_text("Printed Opening the file")
    chat(".ra-long summary").click()
    chat.box.fill("half typed")
    gate.touch()
    expect(chat(".ra-answer strong")).to_have_text("Bold")
    expect(chat(".ra-answer")).to_contain_text("costs $5 or $6")
    expect(chat(".ra-scroll")).to_be_visible()
    expect(chat(".ra-scroll")).to_contain_text("Line 899")
    expect(chat(".ra-step").first).to_contain_text("Printed Opening the file")
    assert chat(".ra-scroll").bounding_box()["height"] < 300
    expect(chat.box).to_be_focused()
    expect(chat.box).to_have_value("half typed")
    assert chat.output.locator("img").count() == 0


def test_tables_and_plots_come_with_the_answer_and_nowhere_else(show, lab):
    chat = show("new_chat(tool_calls(('report', {})), 'Here.', tool_calls(('report', {})), 'Too.')")
    chat.say("Report")
    expect(chat(".ra-answer")).to_have_text("Here.")
    expect(chat(".ra-card td")).to_have_text(["<img src=x>", "1", "**a**", "2"])
    expect(chat(".ra-card img")).to_have_count(2)
    assert chat("img").evaluate_all("all => all.every(one => one.naturalWidth > 100)")
    sent = lab.run("len(chat.send('Again').artifacts)")
    expect(sent).to_contain_text("3")
    assert chat.value_of("1") == "1"
    expect(lab.page.locator(".jp-RenderedImage")).to_have_count(0)
    expect(chat.output.locator(".ra-saved img")).to_have_count(4)


def test_queued_calls_are_told_apart_and_long_inputs_have_lines(show):
    calls = "('pay', {'to': 'B' * 90, 'amount': 1}), ('mail', {'text': 'Hi,\\n\"Al\"'}), EVE"
    chat = show(f"new_chat(tool_calls({calls}), 'Done.')")
    chat.say("Go")
    expect(chat.edit).to_have_value(f'{{\n  "to": "{"B" * 90}",\n  "amount": 1\n}}')
    expect(chat(".ra-mark")).to_have_text(["waiting for you", "queued", "queued"])
    chat.button("Refuse").click()
    expect(chat(".ra-mark")).to_have_text(["refused", "waiting for you", "queued"])
    expect(chat.edit).to_have_value('Hi,\n"Al"')
    chat.edit.fill('Bye,\n"Al"')
    chat.button("Allow").click()
    expect(chat(".ra-asked")).to_contain_text("Eve")
    chat.button("Refuse").click()
    expect(chat(".ra-answer")).to_have_text("Done.")
    assert chat.value_of("paid") == str(['Bye,\n"Al"'])


def test_stop_keeps_the_streamed_text_as_written_and_saving_says_what_it_lacks(show, lab, gate):
    text = r"2*3*4 is in C:\_a\__init__.py" + "\n[ref]: http://127.0.0.1:1"
    chat = show(f"new_chat({text + ' end'!r}, kind=Halting)")
    chat.say("Where?")
    expect(chat(".ra-draft")).to_contain_text("__init__.py")
    expect(lab.run("chat.save('chat.json')")).to_contain_text("A turn is still under way")
    chat.button("Stop").click()
    expect(chat(".ra-badge")).to_contain_text("cancelled")
    expect(chat(".ra-unfinished")).to_contain_text(text)


def test_a_failed_question_is_tried_again_and_its_advice_has_the_real_cause(show):
    script = "Refused('Not in your country'), tool_calls(('read', {'lines': 1})), Refused('No')"
    chat = show(f"new_chat({script}, 'Read.')")
    chat.say("Read it")
    expect(chat(".ra-advice")).to_contain_text("Not in your country")
    expect(chat(".ra-advice")).not_to_contain_text("key")
    chat.box.fill("Something else")
    chat.button("Try again").click()
    expect(chat(".ra-badge")).to_contain_text("model_error")
    chat.button("Try again").click()
    expect(chat(".ra-answer").last).to_have_text("Read.")
    expect(chat(".ra-question")).to_have_text("Read it")
    expect(chat.box).to_have_value("Something else")
    expect(chat.button("Try again")).to_be_hidden()


@pytest.mark.real_model
def test_tokens_stream_from_the_embedded_model(show):
    chat = show("Chat(ReActExecutor.from_llm(load_model('local:135M', max_tokens=40), []))")
    chat(".ra-live").evaluate("""live => {
        window.drafts = new Set();
        const note = () => drafts.add(live.querySelector(".ra-draft")?.textContent);
        new MutationObserver(note).observe(live, {childList: true, subtree: true});
    }""")
    chat.say("Tell me a long story about Paris.")
    chat.notebook.page.wait_for_function("drafts.size > 3")
    expect(chat(".ra-spending")).to_contain_text(re.compile(r"[1-9][\d,]* tokens"))


def test_a_saved_notebook_shows_the_transcript_without_its_kernel(show, lab):
    """It restarts the kernel, so it comes last."""
    chat = show("new_chat('Hello, **Ada**.', 'Still here.', tool_calls(BOB))")
    chat.say("Hi")
    expect(chat(".ra-answer")).to_have_text("Hello, Ada.")
    expect(chat.output.locator(".ra-saved")).to_contain_text("Hello, Ada.")
    expect(chat.output.locator(".ra-saved")).to_be_hidden()
    lab.command("docmanager:save")
    assert "<strong>Ada</strong>" in str(nbformat.read(lab.path, 4).cells[-1].outputs)

    lab.page.reload()
    chat.say("Hello?")
    expect(chat.output.locator(".ra-saved")).to_contain_text("Still here.")
    lab.command("docmanager:save")
    assert "Still here." in str(nbformat.read(lab.path, 4).cells[-1].outputs)

    chat.say("Pay him")
    expect(chat.button("Allow")).to_be_visible()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(chat(".ra-activity")).to_have_text(re.compile(r"^Disconnected.*again\.\s*$"))
    expect(chat("button:enabled:visible, .ra-mark:visible")).to_have_count(0)
    lab.page.reload()
    output = lab.output(1)
    expect(output.get_by_text("model not found")).to_be_attached()
    expect(output.get_by_text("model not found")).to_be_hidden()
    expect(output.locator(".ra-answer").last).to_be_visible()
