import json

import pytest

from wastewatch.sources.emitter.instrumented import is_provider_call
from wastewatch.sources.providers import is_known

GATEWAY = "http://gateway.example"


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://api.openai.com/v1/responses", {"prompt": {"id": "pmpt_1"}}),
        ("https://api.cohere.com/v1/chat", {"message": "Hello"}),
        ("https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent", {}),
        ("https://acme.azure-api.net/openai/deployments/small/embeddings?api-version=1", {"input": "parcel"}),
        (f"{GATEWAY}/v1/chat/completions", None),
        (f"{GATEWAY}/v1/audio/transcriptions", None),
        (f"{GATEWAY}/v1/responses/resp_1", None),
        (f"{GATEWAY}/v1/listen?punctuate=true&model=nova-3", None),
        (f"{GATEWAY}/model/amazon.nova-pro-v1%3A0/converse-stream", {}),
        (f"{GATEWAY}/v1/messages", {"model": "claude-sonnet-4-6", "messages": []}),
        (f"{GATEWAY}/v1/chat", {"model": "command-r", "message": "Hello"}),
        (f"{GATEWAY}/v1/rerank", {"model": "rerank-2", "query": "parcel", "documents": []}),
    ],
)
def test_a_providers_host_or_path_or_a_model_with_input_is_a_call(url, body):
    assert is_provider_call(url, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("http://sms.example/v1/messages", {"messages": [{"to": "+31", "text": "model"}]}),
        ("http://cars.example/v1/messages", {"model": "Golf", "message": "Is it sold?"}),
        ("http://surveys.example/models/7/responses", {"input": "Good"}),
        ("http://surveys.example/responses/0b0e3f6c-6f0c-4b53-9d55-2b8f4d6c1a11", None),
        ("http://courses.example/audio/3/completions?next=/chat/completions", {"user": 7}),
        ("http://radio.example/v1/listen?car_model=Golf", None),
        ("http://chains.example/model/summary/invoke", {"input": "parcel"}),
        ("https://acme.azure-api.net/sms/v1/messages", {"to": "+31"}),
        ("https://forms.googleapis.com/v1/forms/1/responses", {}),
    ],
)
def test_another_service_with_a_providers_path_is_not(url, body):
    assert is_known(url)
    assert not is_provider_call(url, json.dumps(body).encode())


def test_a_providers_api_that_has_no_reader_is_not():
    assert not is_provider_call("https://api.openai.com/v1/moderations", b'{"model": "omni", "input": "parcel"}')
