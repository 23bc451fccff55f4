"""Giving the engine one event, as the worker does."""


def apply_event(engine, state, event):
    return engine.apply([(state, event, engine.pricer.price(event))]) if state.is_new(event) else []
