"""A support agent that tells a customer about an invoice. It has one bug, which docs/tutorial.md finds and fixes.

Run it with the id of a ticket: `python agent.py ticket-1`.
"""

import argparse
import json

import openai
import stand_in
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

import wastewatch

MAX_STEPS = 8
TICKETS = {"ticket-1": "Has invoice 1042 been paid?", "ticket-2": "What is the state of invoice 1043?"}
INVOICES = {"INV-1042": "Invoice 1042 was paid on 3 March.", "INV-1043": "Invoice 1043 is due on 9 April."}
TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "find_invoice",
        "parameters": {"type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]},
    },
}


def find_invoice(number: str) -> str:
    invoice = INVOICES.get(number)
    return invoice or "Not found."


def answer(client: openai.OpenAI, question: str) -> str:
    messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": question}]
    for step in range(1, MAX_STEPS + 1):
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=[TOOL]).choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(json.loads(reply.to_json()))
        for call in reply.tool_calls:
            if call.type == "function":
                result = find_invoice(**json.loads(call.function.arguments))
                print(f"Step {step}: {call.function.name} {call.function.arguments} -> {result}")
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return f"I gave up after {MAX_STEPS} steps."


def handle(client: openai.OpenAI, ticket: str) -> None:
    with wastewatch.Watch(tags={"service": "help-desk"}) as watch:
        watch.instrument()
        with watch.execution(ticket, end=True):
            print(answer(client, TICKETS[ticket]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a support ticket.")
    parser.add_argument("ticket", choices=TICKETS)
    with stand_in.client() as client:
        handle(client, parser.parse_args().ticket)


if __name__ == "__main__":
    main()
