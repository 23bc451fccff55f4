from tests.sources.litellm_samples import QUESTION, payload
from wastewatch.services.scanner import scan
from wastewatch.settings import load_settings
from wastewatch.sources.litellm import read_payload
from wastewatch.sources.settings import CaptureSettings


def test_a_miss_is_not_put_down_to_the_provider_where_the_system_prompt_may_be_missing():
    events, messages = [], QUESTION
    for number in range(8):
        tokens = 50_000 + 100 * number
        usage = {"prompt_tokens": tokens, "completion_tokens": 5, "cache_creation_input_tokens": tokens - 10}
        answer = {"role": "assistant", "content": f"Answer {number}."}
        fields = {
            "call_type": "anthropic_messages",
            "messages": messages,
            "response": {"choices": [{"message": answer}]},
        }
        events.append(read_payload(payload(number, {"usage_object": usage}, **fields), CaptureSettings()))
        messages = [*messages, answer, {"role": "user", "content": f"Question {number}?"}]
    found = scan(events, load_settings()).detections
    assert [each.signature for each in found if each.rule == "cache_miss"] == ["cache_miss:unknown"]
