"""A person at the dashboard, who finds things by their role and name."""

from playwright.sync_api import expect


class Reader:
    def __init__(self, page):
        self.page, self.faults = page, []
        self.dialog, self.toast = page.get_by_role("dialog"), page.get_by_role("status")
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._note)

    def open(self, link):
        self.page.goto(link)
        expect(self.panel("Journal")).to_be_visible()
        expect(self.page.get_by_text("Loading…")).to_have_count(0)
        return self.page

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def titles(self):
        return self.page.get_by_role("heading", level=2).all_text_contents()

    def row(self, title, words):
        return self.panel(title).get_by_role("row").filter(has_text=words)

    def envelope(self, path):
        named = self.page.get_by_role("button", name=path, exact=True)
        return self.panel("Envelopes").get_by_role("row").filter(has=named)

    def events(self):
        return self.panel("Journal").get_by_role("listitem")

    def press(self, title, button):
        self.panel(title).get_by_role("button", name=button).click()

    def confirm(self, verb, **fields):
        for label, text in fields.items():
            self.dialog.get_by_role("textbox", name=label).fill(text)
        self.dialog.get_by_role("button", name=verb).click()

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def _note(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)
