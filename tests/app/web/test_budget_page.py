"""The forms of the Budgets page, as people fill them in, click twice and leave them open."""

import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.parse import urlencode

import pytest

from tests.app.web.serving import call_line
from tests.app.web.shared_site import FORM, form_in, links, words
from wastewatch.analysis.budgets.store import read_changes, stored_budgets
from wastewatch.schemas.errors import SettingsError
from wastewatch.web.dashboard.budget_form import amount_text, read_amount, read_budget, read_tags, tags_text
from wastewatch.web.tokens import hashed


class Page:
    def __init__(self, site, project, session=None):
        self.server, self.headers = site.guarded if session else site.open, session or {}
        self.database, self.project, self.path = site.database, project, f"/projects/{project}/budgets"

    def load(self):
        return self.server.get(self.path, self.headers)

    def send(self, form=None, **fields):
        return self.server.post(self.path, urlencode((form or {}) | fields), FORM | self.headers)

    def double_click(self, form):
        with ThreadPoolExecutor(2) as threads:
            return [reply.status for reply in threads.map(self.send, [form, form])]

    @property
    def budgets(self):
        return {each.scope: (each.usd, each.block) for each in stored_budgets(self.database, self.project)}


@pytest.mark.parametrize("existing", [{"tags": "customer=acme"}, {"per": "customer"}], ids=["own", "each"])
def test_a_customer_who_has_a_budget_keeps_it_until_the_person_decides_and_then_keeps_the_block(site, existing):
    page = Page(site, f"has-{next(iter(existing))}")
    page.send(existing, usd="500", block="on")
    before = page.budgets

    asked = page.send(usd="$1,000", tags="customer=acme")
    assert (asked.status, page.budgets) == (409, before)
    assert "already a budget for customer=acme" in words(asked)
    assert "$500.00 a month, and blocks when spent" in words(asked)
    assert page.double_click(form_in(asked, "Replace it")) == [303, 303]
    assert page.budgets == before | {"customer=acme": (1000, True)}
    assert len(read_changes(site.database, page.project)) == 2


def test_a_stale_form_changes_nothing_and_says_who_was_first(site):
    page = Page(site, "support", site.session("support-both", site.session("finance")))
    assert page.double_click({"usd": "100"}) == [303, 303]
    old = page.load()
    page.send(form_in(old, "Change"), usd="200", block="on")

    for form in form_in(old, "Change") | {"usd": "50"}, form_in(old, "Remove"):
        refused = page.send(form)
        assert (refused.status, page.budgets) == (409, {"all spend": (200, True)})
        assert "has changed since you loaded the page It was set by cx-lead" in words(refused)
    removal = form_in(refused, "Remove it anyway")
    assert (page.double_click(removal), page.budgets) == ([303, 303], {})

    gone = page.send(form_in(old, "Change"), usd="50")
    assert (gone.status, "It was removed by cx-lead" in words(gone), page.budgets) == (409, True, {})
    page.send(form_in(gone, "Set it again"), usd="200", block="on")
    assert (page.send(removal).status, page.budgets) == (409, {"all spend": (200, True)})

    site.database.command("OPTIMIZE TABLE stored_budgets FINAL")
    changes = [(each.budget.usd, each.is_removed, each.actor) for each in read_changes(site.database, "support")]
    assert changes == [
        (200, False, "cx-lead"),
        (200, True, "cx-lead"),
        (200, False, "cx-lead"),
        (100, False, "cx-lead"),
    ]


def test_of_two_people_who_change_one_budget_at_once_one_is_asked(site):
    page = Page(site, "billing", site.session("billing-both"))
    page.send(usd="1")
    form = form_in(page.load(), "Change")
    with ThreadPoolExecutor(3) as threads:
        statuses = list(threads.map(lambda usd: page.send(form, usd=usd).status, "234"))
    assert (sorted(statuses), page.budgets) == ([303, 409, 409], {"all spend": (2 + statuses.index(303), False)})
    assert f"Set here by token {hashed('billing-both')[:8]}" in words(page.load())


def test_any_value_of_a_tag_can_have_a_budget_of_its_own(site):
    page, odd = Page(site, "commas"), ' a, b="c"\\\n\'é '
    now = time.time()
    site.store("commas", [call_line(n, timestamp=now, tags={"customer": v}) for n, v in enumerate(["Acme, Inc.", odd])])
    assert page.send(usd="0.007", tags="customer=Acme, Inc.").status == 303
    page.send(usd="0.035", per="customer")

    (own,) = [link for link in links(page.load()) if "tags=" in link]
    page.send(form_in(page.send(form_in(site.open.get(own), "Set it"), usd="0.014"), "Replace it"))
    assert page.budgets[f"customer={odd}"] == (Decimal("0.014"), False)
    shown = words(page.load())
    assert ["50% $0.0035" in shown, "25% $0.0035" in shown, "10% $0.0035" in shown] == [True, True, False]


def test_a_budget_whose_tags_no_usage_has_says_so(site):
    site.store("doubted", [call_line(tags={"customer": "big", "team": "cx"})])
    page = Page(site, "doubted")
    for tags in "Customer=big", "team=cx env=prod", "team=cx":
        page.send(usd="5", tags=tags)
    text = words(page.load())
    assert "No stored usage has a tag named “Customer”; did you mean 'customer'?" in text
    assert "No stored usage has the team “cx env=prod”" in text and text.count("No stored usage") == 2


def test_a_refused_form_keeps_what_was_typed(site):
    page, typed = Page(site, "typos"), {"usd": "lots", "per": "customer", "tags": "team=<cx>", "block": "on"}
    refused = page.send(typed, period="week")
    assert (refused.status, form_in(refused, "Set it")) == (400, typed)
    assert "<option selected>week" in refused.text and "“lots” is not an amount" in words(refused)

    page.send(usd="5")
    edit = form_in(page.load(), "Change") | {"usd": "1.000", "block": "on"}
    assert form_in(page.send(edit), "Change") == edit


def test_amounts_are_read_as_people_type_them():
    spellings = {
        "1000": ["$1,000", "1 000", "1\u202f000 $", "1'000", "USD 1000", "1000.", "1,000.00", " 1000 dollars"],
        "1000.5": ["1.000,50", "1,000.5", "1 000,5", "US$1000.50"],
        "1000000": ["1.000.000", "1,000,000"],
        "0.125": [".125", "0.125"],
        "1.5": ["1,5", "1.50"],
    }
    for usd, texts in spellings.items():
        assert [read_amount(text) for text in texts] == [Decimal(usd)] * len(texts)
    assert read_amount(amount_text(Decimal("1.234"))) == Decimal("1.234")


def test_tags_are_read_as_typed_and_written_so_that_they_read_back():
    assert read_tags(" customer = Acme, Inc. , team=cx,") == {"customer": "Acme, Inc.", "team": "cx"}
    assert read_tags('customer="Al" and "Bo", url=a?b=c') == {"customer": '"Al" and "Bo"', "url": "a?b=c"}
    for text in ["a, b=c", '"', '"a"', " a", "a,", "\\", "a\nb", "=", "\u202e🦉"]:
        tags = {text: text, "z": text}
        assert read_tags(tags_text(tags)) == tags


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"usd": " "}, "give a limit in dollars"),
        ({"usd": "1.000"}, "Write 1000 or 1$"),
        ({"usd": "0,125"}, "is not an amount"),
        ({"usd": "12,34,5"}, "is not an amount"),
        ({"usd": "NaN"}, "is not an amount"),
        ({"usd": "€50"}, "in US dollars"),
        ({"usd": "0"}, "more than"),
        ({"usd": "-5"}, "more than"),
        ({"usd": "9" * 40}, "at most"),
        ({"usd": "0." + "1" * 13}, "decimal places"),
        ({"period": "year"}, "day, week or month"),
        ({"tags": "Acme, Inc."}, "name and value"),
        ({"tags": "customer="}, "needs a value"),
        ({"tags": "team=a, team=b"}, "a budget for each of them"),
        ({"tags": "a=" + "x" * 999}, "value has at most"),
        ({"tags": ",".join(f"t{n}=a" for n in range(99))}, "can name at most"),
        ({"per": "x" * 65}, "name has at most"),
        ({"per": "customer=acme"}, "only the tag's name"),
        ({"per": "team", "tags": "team=cx"}, "for each team and also"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(form, cause):
    with pytest.raises(SettingsError, match=cause):
        read_budget("shop", {"usd": "5"} | form)
