# /// script
# requires-python = ">=3.12"
# dependencies = ["httptools>=0.6", "orjson>=3.10", "uvloop>=0.21"]
# ///
"""The kit's model server, with `right` as a judge of sums. It takes the kit's folder first."""

import json
import sys

sys.path.insert(0, sys.argv.pop(1))

import model_server

answer_a_sum = model_server.answer


def answer(model, prompt):
    said = answer_a_sum(model, prompt)
    if model != "right":
        return said
    # A judge is shown the expected answer and the given one.
    return json.dumps({"reason": "I added them up.", "pass": prompt.count(f"\n{said}\n") == 2})


model_server.answer = answer
model_server.main()
