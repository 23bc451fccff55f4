"""A service for an environment with only the client: it repeats one call, and waits for the guard to stop it.

Its argument is the execution's id. It prints `waiting` after its calls, and then the rule that stopped it.
"""

import sys
import time

import wastewatch

REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Where is my parcel?"}]}
RESPONSE = {
    "choices": [{"message": {"role": "assistant", "content": "In Utrecht."}}],
    "usage": {"prompt_tokens": 1200, "completion_tokens": 34},
}

with wastewatch.Watch("support", emit_exit_seconds=60) as watch, watch.execution(sys.argv[1]) as run:
    try:
        for _ in range(4):
            watch.record(url="https://api.openai.com/v1/chat/completions", request=REQUEST, response=RESPONSE)
        print("waiting", flush=True)
        while True:
            run.check()
            time.sleep(0.05)
    except wastewatch.WasteDetected as stopped:
        print("stopped by", stopped.detection.rule)
