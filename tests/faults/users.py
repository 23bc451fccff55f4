"""The users of a run: their receivers, their guard and their server, and a thread for each of their stories."""

import itertools
import threading
import traceback
from contextlib import ExitStack, closing
from http.client import HTTPException
from urllib.parse import urlencode

import msgspec

import wastewatch
from tests.app.web.serving import Server
from tests.app.web.shared_site import form_in
from tests.faults.case import PROJECT, Case
from tests.faults.comparing import compare
from tests.faults.expectation import Expectation
from tests.faults.inbox import PAGER, WEBHOOK, Inbox
from tests.faults.pipeline import PATIENCE_SECONDS
from tests.support.processes import wait_for
from tests.support.receiver import Receiver
from tests.support.topics import read_topic, set_topic_config
from wastewatch.analysis.totals import read_detections
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.runtime.local import live_address
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.problem import ProblemChange

_QUIET_SECONDS = 3
_HOURS_AGO = 3
_FIRST_RELEASE_CONFIG = f"""
notify_gather_seconds = 1
notify_quiet_seconds = {_QUIET_SECONDS}
notify_burst = 10000
[[routes]]
url = "{{url}}/{PAGER}"
routing_key = "key"
projects = "{PROJECT}"
[[routes]]
url = "{{url}}/{WEBHOOK}"
projects = "{PROJECT}"
"""
_CONFIG = f"""{_FIRST_RELEASE_CONFIG}send_resolved = true
[[budgets]]
project = "{PROJECT}"
per = "customer"
usd = 1
block = true
[signals]
live_seconds = 4
interval_seconds = 30
premium_concentration.share = 1
"""


class Users:
    """Use as a context manager, inside the pipeline's."""

    def __init__(self, pipeline, traffic, say):
        self.expected, self.receiver, self.old_loops = Expectation(), Receiver(), []
        self.inbox = Inbox(self.receiver.requests)
        self._pipeline, self._settings, self._traffic, self._say = pipeline, pipeline.settings, traffic, say
        self._names, self._stack, self._feed_lock = itertools.count(1), ExitStack(), threading.Lock()
        self._threads, self._begun, self._ended = [], {}, []
        self._finishing, self._closed = threading.Event(), threading.Event()

    def __enter__(self):
        settings = self._settings
        self._stack.enter_context(self.receiver)
        self._feed = self._stack.enter_context(closing(ProblemFeed(settings)))
        watch = wastewatch.Watch(PROJECT, kafka=settings.kafka, topic_prefix=settings.topic_prefix)
        self._watch = self._stack.enter_context(watch)
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._end_stories()
        self._stack.close()

    def config(self, first_release=False):
        return (_FIRST_RELEASE_CONFIG if first_release else _CONFIG).format(url=self.receiver.url)

    def send_old_loops(self, count):
        """Call it first. Kafka takes them with record times of hours ago, and then goes back to its own clock."""
        set_topic_config(self._settings, self._settings.topics.calls, "message.timestamp.type", "CreateTime")
        self.old_loops = [self.new_case() for _ in range(count)]
        for case in self.old_loops:
            case.loop(10, hours_ago=_HOURS_AGO)
            case.will_be_told("warning")
            case.will_become("open")
        set_topic_config(self._settings, self._settings.topics.calls, "message.timestamp.type", "LogAppendTime")

    def tell(self, story, pause, times=None):
        """Again and again until `finish`, and at least once."""

        def repeat():
            for _ in itertools.islice(itertools.count(), times):
                self._tell_once(story)
                if self._finishing.wait(pause):
                    break

        self._threads.append(threading.Thread(target=repeat))
        self._threads[-1].start()

    def finish(self):
        """Lets each story end, and waits for any message that should not come. Call it while the pipeline runs."""
        self._end_stories()
        self._tell_once(Case.is_not_told)
        self._closed.wait(_QUIET_SECONDS)
        self._blocks = self.expected.check_blocks(self.refuses)

    def comparisons(self, database):
        """Call it once the pipeline has stopped."""
        rows = database.query("SELECT * FROM problem_changes WHERE project = {project:String}", {"project": PROJECT})
        with closing(ProblemFeed(self._settings)) as feed:
            statuses = [status for status in feed.statuses.values() if status.project == PROJECT]
        published = [decode_detection(m.value()) for m in read_topic(self._settings, self._settings.topics.detections)]
        alerts = (
            [found for found in detections if found.project == PROJECT and not found.execution_id]
            for detections in (published, read_detections(database))
        )
        return [
            compare("stories that came to their end", self._begun, self._ended),
            *self.expected.check_changes(msgspec.convert(rows, list[ProblemChange]), statuses),
            *self.expected.check_alerts(*alerts),
            *self._blocks,
            *self.expected.check_messages(self.inbox),
        ]

    def new_case(self):
        return Case(self, f"case{next(self._names)}")

    def send(self, events, hours_ago):
        is_acknowledged = self._traffic.send_together(events, hours_ago)
        self.wait(is_acknowledged, "Kafka to acknowledge a story's events")

    def post(self, path, body, headers, shows=None, confirm=""):
        """A person tries again while the server or ClickHouse is away. `shows` is a page, and the text that it has if a
        request that got no answer took effect. `confirm` is the button to press if the page asks first.
        """
        is_in_doubt = False

        def is_taken():
            nonlocal is_in_doubt, body
            if not (url := live_address(self._settings.server_address_file)):
                return False
            try:
                if is_in_doubt and shows and shows[1] in Server(url, None).get(shows[0]).text:
                    return True
                reply = Server(url, None).post(path, body, headers)
            except (OSError, HTTPException):
                is_in_doubt = True
                return False
            if confirm and reply.status == 409:
                body = urlencode(form_in(reply, confirm))
                return False
            assert not 400 <= reply.status < 500, reply.text
            return reply.status < 400

        self.wait(is_taken, f"an answer at {path}")

    def statuses(self):
        with self._feed_lock:
            self._feed.poll()
            return [status for status in self._feed.statuses.values() if status.project == PROJECT]

    def refuses(self, tag):
        try:
            self._watch.execution("asking", tags=dict([tag])).check()
        except wastewatch.WasteDetected:
            return True
        return False

    def catch_up(self):
        """Until the notifier has read what the worker makes of the events so far."""
        self._pipeline.catch_up("worker")
        self._pipeline.catch_up("notify", self._settings.topics.detections)

    def wait(self, condition, what):
        def holds():
            if self._closed.is_set():
                raise InterruptedError("the run has ended")
            return condition()

        return wait_for(holds, PATIENCE_SECONDS, what)

    def _tell_once(self, story):
        case = self.new_case()
        self._begun[story.__name__, case.name] = True
        try:
            story(case)
            self._ended.append(((story.__name__, case.name), True))
        except InterruptedError:
            pass
        except Exception:
            self._say(f"({story.__name__} breaks off: {traceback.format_exc().splitlines()[-1]})")

    def _end_stories(self):
        self._finishing.set()
        for thread in self._threads:
            thread.join()
