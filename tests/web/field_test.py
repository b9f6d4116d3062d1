"""dibs.js on a page that knows nothing of it, with each reply given by the test."""

import re
import unittest
from pathlib import Path

from browser import ENTER, TAB, BrowserCase
from other_site import Site

MESSAGE = ".dibs-message"


class FieldTest(BrowserCase):
    def setUp(self):
        self.site = self.enterContext(Site())

    def visit(self, attributes=""):
        self.site.attributes = attributes
        self.browser.open(self.site.url)

    def check_of(self, name):
        """On a slow machine, parts of the name may be asked about first."""
        while (check := self.site.next_check()).name != name:
            self.assertTrue(name.startswith(check.name), check.name)
        return check

    def type(self, name):
        self.browser.fill("#name", name)
        return self.check_of(name)

    def enter(self, *values):
        """Edits that come in one instant."""
        self.browser.run(
            """const input = document.querySelector("#name");
            for (input.value of arguments) input.dispatchEvent(new Event("input"));""",
            *values,
        )

    def assert_submits(self):
        self.browser.click("#join")
        self.assert_shows("#joined", "Welcome")

    def test_quick_edits_make_one_request(self):
        self.visit()
        self.enter("m", "ma", "mar")
        self.site.next_check().reply(status="free")
        self.assert_shows(MESSAGE, "That name is free.")
        self.assertTrue(self.site.checks.empty())

    def test_every_reason_has_words_of_its_own(self):
        source = (Path(__file__).parents[2] / "src/base/enum_text.c").read_text()
        reasons = re.findall(r'"((?:too|bad|mixed)_\w+)"', source)
        self.assertGreater(len(reasons), 8)
        self.visit('data-dibs-delay="0"')
        messages = set()
        for reason in [*reasons, "unheard_of"]:
            self.enter(reason)
            self.check_of(reason).reply(status="invalid", reason=reason)
            self.assert_status("invalid")
            messages.add(self.browser.read(MESSAGE))
        self.assertEqual(len(messages - {""}), len(reasons) + 1)

    def test_words_can_be_translated(self):
        self.visit('data-dibs-too-short="Zu kurz."')
        self.type("m").reply(status="invalid", reason="too_short")
        self.assert_shows(MESSAGE, "Zu kurz.")
        self.browser.run("dibs.attach(document.forms[0].name, {messages: {free: 'Frei.'}})")
        self.check_of("m").reply(status="free")
        self.assert_shows(MESSAGE, "Frei.")

    def test_an_edit_withdraws_the_answer_at_once(self):
        self.visit()
        self.type("marta").reply(status="free")
        self.assert_status("free")
        self.browser.press("k")
        self.assertEqual(self.browser.read(MESSAGE), "")

    def test_a_late_reply_is_ignored(self):
        self.visit()
        self.browser.run(
            """window.waiting = [];
            const fetch = () => new Promise((resolve) => waiting.push(resolve));
            dibs.attach(document.forms[0].name, {fetch});"""
        )
        for count, name in enumerate(["marta", "martak", "marta"], 1):
            self.enter(name)
            self.assert_soon(lambda: self.browser.run("return waiting.length"), count)
        reply = """const status = arguments[0];
            waiting.pop()({ok: true, json: async () => ({status})});"""
        for status in ("taken", "free", "free"):
            self.browser.run(reply, status)
            self.assert_status("taken")

    def test_a_suggestion_is_chosen_by_keyboard_and_checked_again(self):
        self.visit()
        self.type("marta").reply(status="taken", suggestions=["marta1", "marta2"])
        self.assert_status("taken")
        self.browser.press(TAB + TAB + ENTER)
        self.check_of("marta2").reply(status="free")
        self.assert_status("free")
        self.assertEqual(self.browser.read("#name:focus", "value"), "marta2")

    def test_no_more_suggestions_are_asked_for_than_dibs_gives(self):
        self.visit('data-dibs-suggest="20"')
        check = self.type("marta")
        check.reply(status="free")
        self.assertEqual(check.suggest, ["10"])

    def test_text_stays_text(self):
        name = "<b>a+b&suggest=1#%00 é"
        self.visit()
        self.type(name).reply(status="taken", suggestions=[name])
        self.assert_shows(".dibs-suggestion", name)
        self.assertIsNone(self.browser.read("b"))

    def test_a_screen_reader_gets_the_answer_beside_the_label_and_hint(self):
        self.visit()
        self.type("marta").reply(status="taken", suggestions=["marta1"])
        self.assert_shows("#name", "true", "ariaInvalid")
        role, name, description = self.browser.accessible("#name")
        self.assertEqual((role, name.strip()), ("textbox", "Username"))
        self.assertEqual(description, "Others see it. That name is taken.")
        self.assertEqual(self.browser.accessible(".dibs")[0], "status")

    def test_unfinished_composition_is_not_called_invalid(self):
        self.visit()
        self.browser.click("#name")
        self.browser.devtools(
            "Input.imeSetComposition", text="ni hao", selectionStart=6, selectionEnd=6
        )
        self.check_of("ni hao").reply(status="invalid", reason="bad_character")
        self.assert_status("idle")
        self.browser.devtools("Input.insertText", text="你")
        self.check_of("你").reply(status="invalid", reason="too_short")
        self.assert_shows(MESSAGE, "That name is too short.")

    def test_a_rate_limit_is_waited_out_in_silence(self):
        self.expect_complaint("status of 429")
        self.visit()
        self.type("marta").reply(429, {"Retry-After": "1"})
        self.check_of("marta").reply(429, {"Retry-After": "600"})
        self.assert_status("unknown")
        self.browser.fill("#name", "other")
        self.assert_status("unknown")
        self.assertEqual(self.browser.read(".dibs"), "")
        self.assert_submits()
        self.assertTrue(self.site.checks.empty())

    def test_a_failure_is_silent_and_never_free(self):
        self.expect_complaint("status of 503")
        self.visit("data-dibs-block")
        for name, code, body in [("down", 503, {"status": "free"}), ("odd", 200, {})]:
            self.type(name).reply(code, **body)
            self.assert_status("unknown")
            self.assertEqual(self.browser.read(".dibs"), "")
        self.assert_submits()

    def test_a_reply_that_never_comes_is_given_up(self):
        self.visit()
        self.type("marta")
        self.assert_status("unknown")

    def test_a_taken_name_submits_by_default(self):
        self.visit()
        self.type("marta").reply(status="taken")
        self.assert_status("taken")
        self.assert_submits()

    def test_blocking_stops_a_refused_name_but_never_waits(self):
        self.visit("data-dibs-block")
        self.type("marta").reply(status="taken")
        self.assert_shows("#name", "That name is taken.", "validationMessage")
        self.type("slow")
        self.assert_submits()

    def test_the_current_name_is_not_checked(self):
        self.visit('data-dibs-current="marta"')
        self.enter("marta")
        self.assert_status("idle")

    def test_a_reset_withdraws_the_answer(self):
        self.visit()
        self.type("marta").reply(status="taken")
        self.assert_status("taken")
        self.browser.click("#reset")
        self.assert_shows(".dibs", "")

    def test_the_output_can_be_placed_and_detached(self):
        self.visit()
        self.browser.run("window.field = dibs.attach(document.forms[0].name, {output: '#hint'})")
        self.type("marta").reply(status="free")
        self.assert_shows("#hint .dibs-message", "That name is free.")
        self.browser.run("field.detach()")
        self.enter("other")
        self.assertIsNone(self.browser.read(".dibs, [data-dibs-status]"))
        self.assertEqual(self.browser.accessible("#name")[2], "Others see it.")


if __name__ == "__main__":
    unittest.main()
