"""What services and their people do while the faults happen, and what the docs say comes of it.

Each story is told again and again, about a new `Case`. It waits for what it expects before it goes on, so that the
outcome does not depend on when a fault strikes.
"""

import time


def a_loop_is_fixed_and_comes_back(case):
    rest = case.loop(30, hold_back=22)
    case.is_told("warning")
    case.becomes("open")
    case.send(rest)
    case.is_told("now critical")
    case.set("resolved")
    case.is_told("resolved")
    case.loop()
    case.is_told("regressed")
    case.becomes("regressed")
    # Calls that a worker reads again after a crash are judged under the mutes of that time.
    case.is_committed()
    case.set("not_waste")
    case.is_told("resolved")
    case.set("open")


def an_acknowledged_loop_is_told_only_when_critical(case):
    case.opens_with_a_loop()
    case.set("acknowledged")
    case.is_told("acknowledged")
    case.loop()
    case.is_not_told()
    case.loop(30)
    case.is_told("critical")
    case.set("resolved")
    case.is_told("resolved")
    case.set("open")


def a_snoozed_loop_is_told_when_it_wakes(case):
    case.opens_with_a_loop()
    case.set("snoozed", until="2h")
    case.is_told("acknowledged")
    case.loop(6)
    case.is_not_told()
    case.set("snoozed", until="2s")
    case.becomes("open")
    case.is_told("warning")


def each_of_many_loops_is_told_or_summed_up(case):
    for _ in range(4):
        case.loop()
        case.will_be_told("warning")
        time.sleep(0.7)
    case.becomes("open")
    case.is_told()


def a_customer_spends_its_budget(case):
    """The settings give each customer $1."""
    first = case.spend("customer", 0.75)
    case.send(first)
    case.is_not_told()
    case.spend("customer", 0.05)
    case.alerts("warning", is_new=True)
    case.is_told("warning")
    case.becomes("open")
    case.spend("customer", 0.20)
    case.alerts("blocks")
    case.is_told("critical")
    case.guards_refuse("customer", True)


def a_team_has_its_budget_raised_at_once(case):
    case.set_budget("team", 1)
    case.spend("team", 0.90)
    case.alerts("warning", is_new=True)
    case.is_told("warning")
    case.becomes("open")
    case.spend("team", 0.20)
    case.alerts("blocks")
    case.will_be_told("critical")
    case.guards_refuse("team", True)
    case.set_budget("team", 50)
    case.alerts("ended")
    case.guards_refuse("team", False)
    case.becomes("resolved")
    case.is_told("resolved")
    case.set_budget("team", None)


def a_provider_fails_twice(case):
    for word, state in ("warning", "open"), ("regressed", "regressed"):
        case.fail_calls()
        case.alerts("warning", is_new=True)
        case.is_told(word)
        case.becomes(state)
        case.set("resolved")
        case.is_told("resolved")


def a_job_repeats_its_request(case):
    case.repeat_a_request()
    case.alerts("warning", is_new=True)
    case.is_told("warning")
    case.becomes("open")


def old_loops_are_sent_again(case):
    """From its third call on, a loop is new to a worker that has forgotten it. As a whole it gets its old ids."""
    fixed, back = case.take_old_loops(2)
    resends = [(fixed, fixed.sent[2:]), (back, back.sent)]
    for old in fixed, back:
        old.set("resolved")
        old.is_told("resolved")
    back.loop()
    back.is_told("regressed")
    back.becomes("regressed")
    for old, events in resends:
        old.send(events)
    case.is_not_told()


OF_LOOPS = (
    a_loop_is_fixed_and_comes_back,
    an_acknowledged_loop_is_told_only_when_critical,
    a_snoozed_loop_is_told_when_it_wakes,
    each_of_many_loops_is_told_or_summed_up,
    a_customer_spends_its_budget,
)
OF_THE_SINK_ALONE = (a_team_has_its_budget_raised_at_once, a_provider_fails_twice, a_job_repeats_its_request)
