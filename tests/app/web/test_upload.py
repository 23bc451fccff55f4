"""Sending the forms of the Upload page more than once."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from tests.app.web.serving import multipart
from tests.app.web.shared_site import FORM, form_in, words
from tests.support.spend import HAIKU, M, claude
from wastewatch.sinks.clickhouse.imports.history import list_imports, undo_import

PAGE = "/projects/clicked/upload"


def test_a_double_click_is_one_import_and_both_answers_say_what_it_added(site):
    def new_form():
        form = re.search(r'name="form" value="([^"]+)"', site.open.get(PAGE).text)[1]
        request = multipart(("usage.csv", claude((0, HAIKU, M)).encode()), form=form)
        return lambda _=None: words(site.open.post(PAGE, *request))

    send = new_form()
    with ThreadPoolExecutor(2) as threads:
        assert ["1 new" in page for page in threads.map(send, range(2))] == [True, True]
    (listed,) = list_imports(site.database, "clicked")

    # The browser's Back button brings up the same form again.
    undo_import(site.database, "clicked", listed.import_id)
    assert "1 new" in send()
    assert len(list_imports(site.database, "clicked")) == 1
    assert f"Import {listed.import_id} has the same rows" in new_form()()


def test_a_second_undo_says_so_and_leaves_a_later_import_of_the_same_file(site):
    def upload():
        return site.open.post("/projects/twice/upload", *multipart(("usage.csv", claude((0, HAIKU, M)).encode())))

    def undo(_=None):
        reply = site.open.post("/projects/twice/undo-import", urlencode(form), FORM)
        return reply.status, "usage.csv was undone already" in words(reply)

    form = form_in(upload(), "Remove")
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(undo, range(2))) == [(200, False), (200, True)]
    assert form_in(upload(), "Remove")["id"] == form["id"]
    assert (undo(), len(list_imports(site.database, "twice"))) == ((200, True), 1)
